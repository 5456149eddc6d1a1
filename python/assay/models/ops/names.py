"""What op:NAME may name."""

import difflib

from assay.adapter import opinfo
from assay.models.ops.examples import REGISTERED, Examples


def entries() -> dict[str, opinfo.Entry | Examples]:
    return {**opinfo.entries(), **REGISTERED}


def entry_named(name: str) -> opinfo.Entry | Examples:
    return entries()[name.replace("::", ".")]


def op_names() -> dict[str, list[str]]:
    """Each name, with the ATen ops that it stands for."""
    return {name: entry.aten_names for name, entry in entries().items()}


def problem_with(name: str) -> str:
    """In one line. Empty if there is none."""
    known = entries()
    if name.replace("::", ".") in known:
        return ""
    fuller = [other for other in known if other.startswith(f"{name}.") or other.endswith(f".{name}")]
    if meant := fuller or difflib.get_close_matches(name, known, 1):
        return f"unknown op '{name}'; did you mean {' or '.join(map(repr, meant[:5]))}?"
    return f"unknown op '{name}'; for one of your own, call assay.register_example in a --preload"
