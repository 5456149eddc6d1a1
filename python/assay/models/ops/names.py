"""What op:NAME may name."""

import difflib

from assay.adapter.opinfo import entries


def op_names() -> dict[str, list[str]]:
    """Each name, with the ATen ops that it stands for."""
    return {name: entry.aten_names for name, entry in entries().items()}


def problem_with(name: str) -> str:
    """In one line. Empty if there is none."""
    if name in entries():
        return ""
    fuller = [known for known in entries() if known.startswith(f"{name}.") or known.endswith(f".{name}")]
    meant = fuller or difflib.get_close_matches(name, entries(), 1)
    hint = f"; did you mean {' or '.join(map(repr, meant[:5]))}?" if meant else ""
    return f"unknown op '{name}'{hint}"
