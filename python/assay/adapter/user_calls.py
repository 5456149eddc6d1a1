"""The references that people register, and noticing the calls of their own functions, above autograd."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.utils import _python_dispatch

from assay.adapter.ops import op_of
from assay.adapter.watcher import Watcher
from assay.ir.op import Op

Function = Callable[..., Any]
_references: dict[Any, Function] = {}  # by op overload, autograd.Function or plain function


class UserCall(NamedTuple):
    label: str
    function: Function
    reference: Function | None  # None for an autograd.Function that nobody has given one
    op: Op | None  # if it is a custom op
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


# Is told of a call before it runs, and gives what is to be told of its result.
OnCall = Callable[[UserCall], Callable[[Any], None]]
_listeners: list[OnCall] = []


def _keys_of(target: Any) -> list[Any]:
    if isinstance(target, torch.library.CustomOpDef):
        return [target._opoverload]
    if isinstance(target, torch._ops.OpOverloadPacket):
        return [getattr(target, name) for name in target.overloads()]
    owner = target if isinstance(target, type) else getattr(target, "__self__", None)
    if isinstance(owner, type) and issubclass(owner, torch.autograd.Function):
        return [owner]
    if isinstance(target, FunctionType):
        return [inspect.unwrap(target)]  # a decorator's code is shared by all that it wraps
    if isinstance(target, torch._ops.OpOverload):
        return [target]
    raise TypeError(f"{target!r} is not a custom op, a torch.autograd.Function or a Python function")


def register(target: Any, reference: Function) -> None:
    keys = _keys_of(target)
    if any(isinstance(key, torch._ops.OpOverload) and key.namespace in ("aten", "prims") for key in keys):
        raise ValueError(f"{target} is PyTorch's own, and has its reference already")
    _references.update(dict.fromkeys(keys, reference))


def with_reference(label: str, function: Function, reference: Function) -> Function:
    """The function, with a reference that holds only for calls made through what this returns."""

    def call(*args: Any, **kwargs: Any) -> Any:
        user = UserCall(label, function, reference, None, args, kwargs)
        return _reported(_listeners[-1], user, function) if _listeners else function(*args, **kwargs)

    return call


def has_references() -> bool:
    return bool(_references)


def reference_of(op: Op) -> Function | None:
    return _references.get(op.target)


def _reported(on_call: OnCall, call: UserCall, run: Function) -> Any:
    on_result, result = on_call(call), None
    try:
        result = run(*call.args, **call.kwargs)
    finally:
        on_result(result)
    return result


def _op_calls(on_call: OnCall) -> Iterator[Any]:
    """An op is called through its overload or, leaving the choice of one to PyTorch, through its packet."""
    overloads, packets = torch._ops.OpOverload, torch._ops.OpOverloadPacket
    plain_overload, plain_packet = overloads.__call__, packets.__call__
    referenced = {key.overloadpacket for key in _references if isinstance(key, overloads)}

    def call_overload(overload: Any, /, *args: Any, **kwargs: Any) -> Any:
        if overload not in _references:
            return plain_overload(overload, *args, **kwargs)
        op = op_of(overload)
        call = UserCall(op.label, overload, _references[overload], op, args, kwargs)
        return _reported(on_call, call, partial(plain_overload, overload))

    def call_packet(packet: Any, /, *args: Any, **kwargs: Any) -> Any:
        if packet not in referenced:
            return plain_packet(packet, *args, **kwargs)
        name = torch._C._jit_resolve_packet(packet._qualified_op_name, *args, **kwargs)
        return getattr(packet, name)(*args, **kwargs)

    if referenced:
        yield mock.patch.object(overloads, "__call__", call_overload)
        yield mock.patch.object(packets, "__call__", call_packet)


def _function_calls(on_call: OnCall) -> Any:
    """People keep `Mine.apply` under other names, but each comes through this class."""
    base: Any = torch.autograd.function._SingleLevelFunction

    def apply(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
        run, custom = super(base, kind).apply, kind.__name__.removeprefix("GeneratedBackwardFor_")
        is_pytorchs = kind.__module__.startswith("torch.") and custom == kind.__name__
        if is_pytorchs and kind not in _references:
            return run(*args, **kwargs)
        return _reported(
            on_call, UserCall(custom, kind.apply, _references.get(kind), None, args, kwargs), run
        )

    return mock.patch.object(base, "apply", classmethod(apply), create=True)


def _arguments_in(frame: FrameType) -> tuple[tuple[Any, ...], dict[str, Any]]:
    names, values = inspect.getargs(frame.f_code), frame.f_locals
    positional = frame.f_code.co_argcount
    args = (*(values[name] for name in names.args[:positional]), *values.get(names.varargs or "", ()))
    return args, {name: values[name] for name in names.args[positional:]} | values.get(names.varkw or "", {})


@contextmanager
def _plain_calls(on_call: OnCall, functions: dict[CodeType, FunctionType]) -> Iterator[None]:
    """Only the profiler sees a call of a function whose callers already hold it."""
    running: list[Callable[[Any], None]] = []

    def profile(frame: FrameType, event: str, result: Any) -> None:
        if event == "call" and (function := functions.get(frame.f_code)):
            call = UserCall(function.__name__, function, _references[function], None, *_arguments_in(frame))
            running.append(on_call(call))
        elif event == "return" and frame.f_code in functions:
            running.pop()(result)

    earlier = sys.getprofile()
    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(earlier)


@contextmanager
def user_calls_reported(watcher: Watcher, listener: OnCall) -> Iterator[None]:
    """Of everything that has a reference, and of each autograd.Function that is not PyTorch's."""

    def on_call(call: UserCall) -> Callable[[Any], None]:
        is_watched = watcher in _python_dispatch._get_current_dispatch_mode_stack()
        return listener(call) if is_watched else lambda result: None

    with ExitStack() as stack:
        _listeners.append(on_call)
        stack.callback(_listeners.pop)
        stack.enter_context(_function_calls(on_call))
        for patch in _op_calls(on_call):
            stack.enter_context(patch)
        if functions := {key.__code__: key for key in _references if isinstance(key, FunctionType)}:
            stack.enter_context(_plain_calls(on_call, functions))
        yield
