"""A Triton kernel's source, and which of its arguments that source can write to."""

import ast
import builtins
import inspect
import re
import textwrap
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

_DESCRIBING = frozenset({"dtype", "type", "shape", "numel", "block_shape"})
_WRITING = re.compile("store|atomic|scatter")
_LOADS = frozenset({"load", "load_tensor_descriptor"})
_OPAQUE = re.compile("inline_asm|extern")
_POINTER_METHODS = frozenset({"to", "cast", "advance", "reshape", "broadcast_to", "expand_dims", "gather"})


def is_jitted(value: Any) -> bool:
    """Whether `triton.jit` made it, for the compiler or for the interpreter."""
    return "arg_names" in getattr(value, "__dict__", ()) and inspect.isfunction(getattr(value, "fn", None))


@cache
def _written_source(function: Any) -> str:
    text = textwrap.dedent(inspect.getsource(function))
    start = re.search(r"^def\s", text, re.MULTILINE)
    return text[start.start() if start else 0 :]


def source_of(kernel: Any) -> str:
    """Without its decorators. A compiled kernel's may have been replaced."""
    return getattr(kernel, "src", None) or _written_source(kernel.fn)


@cache
def _parse(source: str) -> ast.FunctionDef:
    (definition,) = ast.parse(source).body
    assert isinstance(definition, ast.FunctionDef)
    return definition


def tree_of(kernel: Any) -> ast.FunctionDef:
    return _parse(source_of(kernel))


def scope_of(kernel: Any) -> Mapping[str, Any]:
    function = kernel.fn
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return ChainMap({name: cell.cell_contents for name, cell in cells}, function.__globals__, vars(builtins))


_written: dict[tuple[Any, str], frozenset[str]] = {}


def written_parameters(kernel: Any) -> frozenset[str]:
    """Those that reach the address of a store, on any branch. In doubt a parameter counts."""
    key = kernel.fn, source_of(kernel)
    if key not in _written:
        _written[key] = frozenset(kernel.arg_names)  # the answer for a function that calls itself
        _written[key] = frozenset(_Flows(kernel).written())
    return _written[key]


class _Flows:
    """For each variable of one function, the parameters from which it may hold an address."""

    def __init__(self, kernel: Any) -> None:
        self._nodes = list(ast.walk(tree_of(kernel)))
        self._scope = scope_of(kernel)
        self._origins: dict[str, set[str]] = defaultdict(set, {name: {name} for name in kernel.arg_names})
        bindings = list(self._bindings())
        self._locals = {*kernel.arg_names, *(name for name, _ in bindings)}
        while growing := [(n, value) for n, value in bindings if self._of([value]) - self._origins[n]]:
            for name, value in growing:
                self._origins[name] |= self._of([value])

    def _bindings(self) -> Iterator[tuple[str, ast.AST]]:
        for node in self._nodes:
            if isinstance(node, ast.Assign):
                targets, value = node.targets, node.value
            elif isinstance(node, ast.AugAssign | ast.AnnAssign) and node.value:
                targets, value = [node.target], node.value
            elif isinstance(node, ast.For | ast.comprehension):
                targets, value = [node.target], node.iter
            else:
                continue
            names = (name for target in targets for name in ast.walk(target))
            yield from ((name.id, value) for name in names if isinstance(name, ast.Name))

    def _of(self, nodes: Iterable[ast.AST]) -> set[str]:
        found: set[str] = set()
        for node in nodes:
            if isinstance(node, ast.Name):
                found |= self._origins[node.id]
            elif not (self._is_load(node) or (isinstance(node, ast.Attribute) and node.attr in _DESCRIBING)):
                found |= self._of(ast.iter_child_nodes(node))
        return found

    def _is_load(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call) or is_jitted(callee := self._global(node.func)):
            return False
        return (getattr(callee, "__name__", None) or getattr(node.func, "attr", "")) in _LOADS

    def _global(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Attribute):
            return getattr(self._global(node.value), node.attr, None)
        return (
            self._scope.get(node.id) if isinstance(node, ast.Name) and node.id not in self._locals else None
        )

    def written(self) -> set[str]:
        calls = (node for node in self._nodes if isinstance(node, ast.Call))
        return self._of(target for call in calls for target in self._targets(call))

    def _targets(self, call: ast.Call) -> list[ast.expr]:
        callee, everything = self._global(call.func), [*call.args, *(word.value for word in call.keywords)]
        if any(isinstance(argument, ast.Starred) for argument in call.args):
            return [call.func, *everything]
        if is_jitted(callee):
            named = [
                *zip(callee.arg_names, call.args, strict=False),
                *((w.arg, w.value) for w in call.keywords),
            ]
            return [value for name, value in named if name in written_parameters(callee)]
        if callee is None and isinstance(call.func, ast.Attribute):  # a method
            if _WRITING.search(call.func.attr):
                return [call.func.value]
            return (
                [] if call.func.attr in _POINTER_METHODS or self._is_load(call) else [call.func, *everything]
            )
        name, module = getattr(callee, "__name__", ""), getattr(callee, "__module__", None) or ""
        if not (name and module.startswith(("triton.language", "builtins"))) or _OPAQUE.search(name):
            return everything
        return (call.args[:1] or everything) if _WRITING.search(name) else []
