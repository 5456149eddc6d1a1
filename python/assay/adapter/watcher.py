"""Watching every op that a program calls, and the ways in which it can go round the dispatcher."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any
from unittest import mock

import torch
from torch.utils import _python_dispatch

from assay.adapter import flex
from assay.adapter.ops import composite_kernel, has_plain_storage, op_of
from assay.adapter.triton_launch import FUNCTIONAL_NODE, launches_reported, run_functional_node
from assay.ir.op import Op, Role
from assay.ir.trees import tensors_in

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


def _is_being_traced(types: Any) -> bool:
    """Control flow and flex attention trace their functions to differentiate them."""
    is_recorded = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None
    return is_recorded or any(issubclass(kind, torch._subclasses.FakeTensor) for kind in types)


def _has_no_values(args: Args, kwargs: Kwargs) -> bool:
    """Whether the call only works out a shape, on the meta device."""
    if isinstance(device := kwargs.get("device"), torch.device):
        return device.type == "meta"
    return any(isinstance(arg, torch.Tensor) and arg.is_meta for arg in args[:2])


class Watcher(_python_dispatch.TorchDispatchMode):
    """Sees every op below autograd, in eager code and in what compiled code dispatches."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.dispatch(func, types, args, kwargs or {})

    def dispatch(self, func: Any, types: Any, args: Args, kwargs: Kwargs) -> Any:
        if _is_being_traced(types) or _has_no_values(args, kwargs):
            return func(*args, **kwargs)
        if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # a tensor subclass goes first, and its own ops come here
        op = op_of(func)
        if op.may_copy and all(map(has_plain_storage, tensors_in(args))) and (recipe := composite_kernel(op)):
            with self:
                return recipe(*args, **kwargs)
        return (self.call_composed if op.is_composed else self.call)(op, args, kwargs)

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        return op.target(*args, **kwargs)

    def call_composed(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        """Runs a custom or higher-order op so that the ops which it calls are seen."""
        target: Any = op.target
        keys = torch._C.DispatchKey
        if op.is_dispatched:
            tensors = tensors_in((args, kwargs))
            selects = torch._C._dispatch_has_kernel_for_dispatch_key(target.name(), keys.BackendSelect)
            backends = torch._C.DispatchKeySet(keys.BackendSelect if selects and not tensors else keys.CPU)
            for tensor in tensors:
                backends |= torch._C._dispatch_keys(tensor)
            with self:
                below = backends & torch._C._dispatch_keyset_full_after(keys.Python)
                return target.redispatch(below, *args, **kwargs)
        if target is getattr(torch.ops.higher_order, "invoke_subgraph", None):
            with self:  # its kernel refuses to be watched, and only calls the body
                return args[0](*args[2:])
        kernel = target.py_kernels.get(
            keys.BackendSelect if op.role is Role.WRAPS_DRAW else keys.CompositeExplicitAutograd
        )
        if kernel is None:
            return self.call(op, args, kwargs)
        # Several of these kernels assert that nothing is watching.
        names = getattr(kernel, "func", kernel).__globals__  # it may be a partial
        is_shy = "_get_current_dispatch_mode" in names
        blind = mock.patch.dict(names, _get_current_dispatch_mode=lambda: None)
        with blind if is_shy else nullcontext(), self:
            if op.label == FUNCTIONAL_NODE:
                return run_functional_node(kernel, kwargs, self.is_unwritten)
            return kernel(*(flex.asking_for_gradients(args) if op.label == flex.BACKWARD else args), **kwargs)

    def is_unwritten(self, tensor: torch.Tensor) -> bool:
        """Whether its memory is known never to have been set."""
        return False

    def before_numpy(self, tensor: torch.Tensor) -> None:
        """Its memory is about to be shared with NumPy."""

    def for_tolist(self, tensor: torch.Tensor) -> torch.Tensor:
        """The tensor whose elements Python is given."""
        return tensor


def unwatched() -> AbstractContextManager[Any]:
    return _python_dispatch._disable_current_modes()


def _active_watcher(*tensors: torch.Tensor) -> Watcher | None:
    mode = _python_dispatch._get_current_dispatch_mode()
    return mode if isinstance(mode, Watcher) and all(map(has_plain_storage, tensors)) else None


def triton_reported() -> AbstractContextManager[None]:
    """Triton must have been imported."""
    return launches_reported(_active_watcher, unwatched)


@contextmanager
def bypasses_reported(*, with_triton: bool = True) -> Iterator[None]:
    """Tells the active watcher of values that leave for Python or NumPy, and of Triton's launches."""
    plain_numpy, plain_tolist = torch.Tensor.numpy, torch.Tensor.tolist

    def numpy(tensor: torch.Tensor, **options: Any) -> Any:
        if watcher := _active_watcher(tensor):
            with unwatched():
                watcher.before_numpy(tensor)
        return plain_numpy(tensor, **options)

    def tolist(tensor: torch.Tensor) -> Any:
        watcher = _active_watcher(tensor)
        with unwatched() if watcher else nullcontext():
            return plain_tolist(watcher.for_tolist(tensor) if watcher else tensor)

    with ExitStack() as stack:
        for method in (numpy, tolist):
            stack.enter_context(
                mock.patch.object(torch.Tensor, method.__name__, torch._disable_dynamo(method))
            )
        stack.enter_context(triton_reported() if with_triton else nullcontext())
        yield
