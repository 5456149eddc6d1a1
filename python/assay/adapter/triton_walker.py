"""Runs a Triton kernel's syntax tree.

Triton's interpreter runs a kernel as Python, for which it patches `triton.language`, and Python's loop
variables, `and` and `//` are not the compiler's. A walk needs no patch, and keeps the compiler's rules.
"""

import ast
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import triton.language as tl
from triton.language.extra.cuda import libdevice

from assay.adapter.triton_builder import unsigned
from assay.adapter.triton_memory import Unsupported
from assay.adapter.triton_source import is_jitted, scope_of, tree_of

_ABSTRACT_LIBDEVICE = "triton.language.extra.libdevice"  # each backend puts its own in its place
_REPLACED = {"min": tl.core.builtin_min, "max": tl.core.builtin_max, "print": tl.device_print}
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Not: "not",
    ast.Invert: "invert",
}
_signature = cache(inspect.signature)


class Divergence(Exception):
    """A branch on a scalar that stands for many elements, which do not agree."""


class _Return(Exception):
    pass


class _Method(NamedTuple):
    function: Any
    receiver: Any


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def _wrapped(value: Any) -> Any:
    if isinstance(value, tuple):
        return as_tuple(list(map(_wrapped, value)), getattr(value, "_fields", None))
    return value if isinstance(value, tl.core.base_value) else tl.constexpr(value)


def as_tuple(values: list[Any], fields: Sequence[str] | None) -> Any:
    return tl.tuple(values, tl.tuple_type([x.type for x in values], fields) if fields else None)


def _for_backend(value: Any) -> Any:
    if isinstance(value, ModuleType):
        return libdevice if value.__name__ == _ABSTRACT_LIBDEVICE else value
    return (
        getattr(libdevice, value.__name__)
        if getattr(value, "__module__", "") == _ABSTRACT_LIBDEVICE
        else value
    )


class Walker:
    """Stands where Triton's builtins expect its code generator."""

    def __init__(self, semantic: Any) -> None:
        self.semantic = semantic

    def call_JitFunction(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        bound = _signature(function.fn).bind(*args, **kwargs)
        bound.apply_defaults()
        frame = _Frame(self, function, {name: _wrapped(x) for name, x in bound.arguments.items()})
        try:
            frame.run(tree_of(function).body)
        except _Return as returned:
            return returned.args[0]
        return tl.constexpr(None)

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(function, _Method):
            function, args = function.function, [function.receiver, *args]
        if is_jitted(function):
            return self.call_JitFunction(function, args, kwargs)
        receiver = getattr(function, "__self__", None)
        if tl.core.is_builtin(function) or isinstance(receiver, tl.core.base_value):
            wanted = _signature(getattr(function, "__func__", function)).parameters
            context = {"_semantic": self.semantic, "_generator": self}
            result = function(*args, **kwargs, **{name: x for name, x in context.items() if name in wanted})
            return tl.tuple(result) if isinstance(result, tuple) else result
        if receiver is not None or function.__module__ == "builtins":
            args = list(map(_plain, args))
        return _wrapped(function(*args, **kwargs))


class _Frame:
    """One call of one function. A method for each kind of node gives its value, or runs it."""

    def __init__(self, walker: Walker, function: Any, arguments: dict[str, Any]) -> None:
        self._walker = walker
        self._semantic = walker.semantic
        self._globals = scope_of(function)
        self._locals = arguments

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._value(statement)

    def _value(self, node: ast.AST | None) -> Any:
        if node is None:
            return None
        method: Callable[[Any], Any] | None = getattr(self, f"_on_{type(node).__name__}", None)
        if method is None:
            raise Unsupported(f"contains `{ast.unparse(node).splitlines()[0]}`")
        return method(node)

    def _values(self, nodes: list[ast.expr]) -> list[Any]:
        groups = (self._value(x.value) if isinstance(x, ast.Starred) else [self._value(x)] for x in nodes)
        return [value for group in groups for value in group]

    def _is_true(self, value: Any) -> bool:
        value = value.condition if isinstance(value, tl.condition) else value
        if not isinstance(value, tl.tensor):
            return bool(_plain(value))
        self._semantic.builder.origin_of(value.handle)
        if value.handle.data.any() != value.handle.data.all():
            raise Divergence
        return bool(value.handle.data.all())

    # Statements

    def _on_Pass(self, node: ast.AST) -> None:
        """An assertion is compiled only for debugging."""

    _on_Assert = _on_Pass

    def _on_Expr(self, node: ast.Expr) -> None:
        self._value(node.value)

    def _on_Return(self, node: ast.Return) -> None:
        raise _Return(_wrapped(self._value(node.value)))

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            for part, item in zip(target.elts, value, strict=False):
                self._assign(part, item)
        elif isinstance(target, ast.Name):
            self._locals[target.id] = self._variable(value)
        else:
            raise Unsupported(f"assigns to `{ast.unparse(target)}`")

    def _variable(self, value: Any) -> Any:
        """A number stops being a constant when it is assigned."""
        value = _plain(value)
        if isinstance(value, tl.tuple):
            return as_tuple([_wrapped(self._variable(x)) for x in value], value.type.fields)
        return self._semantic.to_tensor(value) if isinstance(value, int | float) else value

    def _on_Assign(self, node: ast.Assign) -> None:
        self._assign(node.targets[0], self._value(node.value))

    def _on_AugAssign(self, node: ast.AugAssign) -> None:
        self._assign(node.target, self._binary(node.op, self._value(node.target), self._value(node.value)))

    def _on_AnnAssign(self, node: ast.AnnAssign) -> None:
        if isinstance(node.target, ast.Name) and self._value(node.annotation) is tl.constexpr:
            self._locals[node.target.id] = tl.constexpr(self._value(node.value))
        else:
            self._assign(node.target, self._value(node.value))

    def _on_If(self, node: ast.If) -> None:
        self.run(node.body if self._is_true(self._value(node.test)) else node.orelse)

    def _on_While(self, node: ast.While) -> None:
        while self._is_true(self._value(node.test)):
            self._semantic.builder.create_barrier()  # so that even an empty turn has a cost
            self.run(node.body)

    def _on_For(self, node: ast.For) -> None:
        assert isinstance(node.iter, ast.Call) and isinstance(node.target, ast.Name)
        kind, args = self._value(node.iter.func), self._values(node.iter.args)
        loop = (tl.range if kind is range else kind)(*args, **self._keywords(node.iter))
        bounds = loop.start, loop.end, loop.step
        steps = (
            map(tl.constexpr, range(*map(_plain, bounds))) if kind is tl.static_range else self._steps(bounds)
        )
        for step in steps:
            self._locals[node.target.id] = step
            self.run(node.body)

    def _steps(self, bounds: Sequence[Any]) -> Iterator[Any]:
        semantic = self._semantic
        start, end, step = tensors = [semantic.to_tensor(bound) for bound in bounds]
        dtype = semantic.integer_promote_impl(
            semantic.integer_promote_impl(start.dtype, end.dtype), step.dtype
        )
        origin = semantic.builder.origin_of(*(x.handle for x in tensors))
        numbers = [
            (x.handle.data if x.dtype.is_int_signed() else unsigned(x.handle.data)).item() for x in tensors
        ]
        for number in range(*numbers):
            counter = semantic.scalar_constant(number, dtype)
            counter.handle.origin = origin
            yield counter

    # Expressions

    def _on_Constant(self, node: ast.Constant) -> Any:
        return tl.constexpr(node.value)

    def _on_JoinedStr(self, node: ast.JoinedStr) -> str:
        parts = (x.value if isinstance(x, ast.FormattedValue) else x for x in node.values)
        return "".join(str(_plain(self._value(part))) for part in parts)

    def _on_Name(self, node: ast.Name) -> Any:
        if node.id in self._locals:
            return self._locals[node.id]
        value = self._globals[node.id]
        if inspect.isbuiltin(value):
            return _REPLACED.get(value.__name__, value)
        return tl.constexpr(value) if isinstance(value, int | float) else _for_backend(value)

    def _on_Attribute(self, node: ast.Attribute) -> Any:
        owner, name = self._value(node.value), node.attr
        if isinstance(owner, tl.tensor) and name == "T":
            return self._semantic.permute(owner, (1, 0))
        if isinstance(owner, tl.tensor) and is_jitted(getattr(tl, name, None)):
            return _Method(getattr(tl, name), owner)
        owner = owner if name in ("value", "type") else _plain(owner)
        value = getattr(owner, name)
        if isinstance(owner, tl.core.base_value) and is_jitted(value):
            return _Method(value, owner)
        return _for_backend(value) if isinstance(owner, ModuleType) else value

    def _on_Tuple(self, node: ast.Tuple | ast.List) -> Any:
        return tl.tuple(self._values(node.elts))

    _on_List = _on_Tuple

    def _on_ListComp(self, node: ast.ListComp) -> Any:
        (loop,), results = node.generators, []
        assert isinstance(loop.target, ast.Name)
        for item in self._value(loop.iter):
            self._locals[loop.target.id] = item
            results.append(self._value(node.elt))
        return tl.tuple(results)

    def _on_Slice(self, node: ast.Slice) -> Any:
        return tl.slice(self._value(node.lower), self._value(node.upper), self._value(node.step))

    def _on_Subscript(self, node: ast.Subscript) -> Any:
        owner, index = _plain(self._value(node.value)), self._value(node.slice)
        if isinstance(owner, tl.tensor):
            return owner.__getitem__(index, _semantic=self._semantic)
        if isinstance(index, tl.slice):
            index = slice(_plain(index.start), _plain(index.stop), _plain(index.step))
        return _wrapped(owner[_plain(index)])

    def _keywords(self, call: ast.Call) -> dict[str, Any]:
        return {str(word.arg): self._value(word.value) for word in call.keywords}

    def _on_Call(self, node: ast.Call) -> Any:
        return self._walker.call(
            _plain(self._value(node.func)), self._values(node.args), self._keywords(node)
        )

    def _binary(self, op: ast.AST, left: Any, right: Any) -> Any:
        if isinstance(op, ast.Is | ast.IsNot):
            return tl.constexpr((_plain(left) is _plain(right)) == isinstance(op, ast.Is))
        name = _OPERATORS[type(op)]
        if isinstance(left, tl.tensor):
            return getattr(left, f"__{name}__")(right, _semantic=self._semantic)
        if isinstance(right, tl.tensor):
            return getattr(right, f"__r{name}__")(left, _semantic=self._semantic)
        left, right = _plain(left), _plain(right)
        is_repeat = isinstance(left, tl.tuple) and isinstance(right, int)
        return _wrapped(getattr(operator, f"__{name}__")(left, tl.constexpr(right) if is_repeat else right))

    def _on_BinOp(self, node: ast.BinOp) -> Any:
        return self._binary(node.op, self._value(node.left), self._value(node.right))

    def _on_Compare(self, node: ast.Compare) -> Any:
        (op,), (right,) = node.ops, node.comparators
        return self._binary(op, self._value(node.left), self._value(right))

    def _on_UnaryOp(self, node: ast.UnaryOp) -> Any:
        value, name = self._value(node.operand), f"__{_OPERATORS[type(node.op)]}__"
        if isinstance(value, tl.tensor):
            return getattr(value, name)(_semantic=self._semantic)
        return tl.constexpr(getattr(operator, name)(_plain(value)))

    def _on_BoolOp(self, node: ast.BoolOp) -> Any:
        """Only a constant cuts it short."""
        is_or, result = isinstance(node.op, ast.Or), None
        for operand in node.values:
            value = self._value(operand)
            if not isinstance(value, tl.tensor):
                if bool(_plain(value)) == is_or:
                    return value
            elif result is None:
                result = value
            else:
                result = (self._semantic.logical_or if is_or else self._semantic.logical_and)(result, value)
        return value if result is None else result

    def _on_IfExp(self, node: ast.IfExp) -> Any:
        test = self._value(node.test)
        value = self._value(node.body if self._is_true(test) else node.orelse)
        return self._semantic.to_tensor(value) if isinstance(test, tl.tensor) else value
