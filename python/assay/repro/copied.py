"""Functions and Triton kernels as source for a script, with all that they name."""

import ast
import builtins
import inspect
import sys
import textwrap
from collections.abc import Mapping
from typing import Any

from assay.adapter.triton_source import is_jitted, scope_of, source_of
from assay.repro.source import Spelled, text_of


def copied(value: Any) -> Spelled:
    """Raises ValueError if it needs something that has no source."""
    copier = _Copier()
    text = copier.expression(value)
    return Spelled(value, text, [*sorted(copier.imports - {"import torch"}), *copier.lines])


def _names_read(tree: ast.AST) -> list[str]:
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    own = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    own |= {name.id for name in names if not isinstance(name.ctx, ast.Load)}
    return [name.id for name in names if name.id not in own]


def _without_annotations(source: str) -> str:
    tree = ast.parse(textwrap.dedent(source))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(tree)


class _Copier:
    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.lines: list[str] = []
        self._bound: dict[str, Any] = {}

    def expression(self, value: Any) -> str:
        function = value.fn if is_jitted(value) else value
        name, home = getattr(function, "__name__", ""), getattr(function, "__module__", "") or ""
        if is_jitted(value) and not home.startswith("triton."):
            self.imports.add("import triton")
            return self._define(name, value, f"@triton.jit\n{source_of(value)}", scope_of(value))
        if name and home.startswith("assay."):
            source = _without_annotations(inspect.getsource(value))
            return self._define(name, value, source, vars(sys.modules[home]))
        if name and getattr(sys.modules.get(home), name, None) is value:
            self.imports.add(f"import {home}")
            return f"{home}.{name}"
        if type(value).__module__.startswith("triton.language"):  # a constant, or a dtype
            self.imports.add("import triton.language")
            is_constant = hasattr(value, "value")
            return (
                f"triton.language.constexpr({self.expression(value.value)})" if is_constant else repr(value)
            )
        return text_of(value, {})

    def _is_new(self, name: str, value: Any) -> bool:
        is_new = name not in self._bound
        if self._bound.setdefault(name, value) is not value:
            raise ValueError(f"two things that it needs are both named {name}")
        return is_new

    def _define(self, name: str, value: Any, source: str, scope: Mapping[str, Any]) -> str:
        if self._is_new(name, value):
            for read in _names_read(ast.parse(source)):
                if read in scope and scope[read] is not vars(builtins).get(read):
                    self._bind(read, scope[read])
            self.lines += [*source.rstrip().splitlines(), ""]
        return name

    def _bind(self, name: str, value: Any) -> None:
        if inspect.ismodule(value):
            self.imports.add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif (text := self.expression(value)) != name and self._is_new(name, value):
            self.lines.append(f"{name} = {text}")
