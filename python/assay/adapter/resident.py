"""A watcher that stays in a running program, in all its threads, and that the program does not notice."""

import _thread
import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeVar
from unittest import mock

import torch
from torch._C._dynamo import eval_frame
from torch.utils import _python_dispatch

from assay.adapter.watcher import Watcher

Function = TypeVar("Function", bound=Callable[..., Any])
_HARD_PAUSE = 2


def hidden_from_dynamo(function: Function) -> Function:
    """With all that it calls. Unlike `torch.compiler.disable`, this costs nothing, and imports nothing."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function


class Resident(Watcher):
    """Entering it sets none of the flags by which PyTorch tells a whole process that a mode is on."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    @hidden_from_dynamo
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None:
            return func(*args, **(kwargs or {}))
        return self.dispatch(func, types, args, kwargs or {})

    def __enter__(self) -> "Resident":
        torch._C._push_on_torch_dispatch_stack(self)
        return self

    def __exit__(self, *_: Any) -> None:
        if _python_dispatch._get_current_dispatch_mode() is self:
            torch._C._pop_torch_dispatch_stack(None)

    @contextmanager
    def stepping_out(self) -> Iterator[None]:
        """Unless a mode of the program's own lies on top of it."""
        is_on_top = _python_dispatch._get_current_dispatch_mode() is self
        self.__exit__()
        try:
            yield
        finally:
            if is_on_top:
                self.__enter__()


def resident_here() -> Any:
    """The one that watches this thread, or for which autograd runs it. None while one handles an op."""
    modes = _python_dispatch._get_current_dispatch_mode_stack()
    return next((mode for mode in reversed(modes) if isinstance(mode, Resident)), None)


def in_new_threads(watcher: Callable[[], Resident]) -> AbstractContextManager[Any]:
    plain = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def run(thread: threading.Thread) -> None:
        with watcher():
            plain(thread)

    return mock.patch.object(threading.Thread, "_bootstrap_inner", run)


def run_apart(function: Callable[[], None]) -> None:
    """Calls it on a fresh thread, and waits.

    There, nothing is in force of the program's autocast, grad mode, transforms, checkpoints or modes.
    """
    done, errors = threading.Lock(), []
    device = torch.cuda.current_device() if torch.cuda.is_initialized() else None

    def run() -> None:
        try:
            if device is not None:
                torch.cuda.set_device(device)
                torch.cuda.synchronize()
            with torch.autograd.set_multithreading_enabled(False):
                function()
        except BaseException as error:
            errors.append(error)
        finally:
            done.release()

    done.acquire()
    try:
        _thread.start_new_thread(run, ())
    except RuntimeError:  # Python is exiting, and the program has left all of those
        with _python_dispatch._disable_current_modes():
            run()
    done.acquire()
    if errors:
        raise errors[0]


@contextmanager
def outside_checkpoints() -> Iterator[None]:
    """A checkpoint counts the tensors that autograd saves, and a reference may use autograd."""
    if torch._C._autograd._top_saved_tensors_default_hooks(False) is None:
        yield
        return
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda tensor: tensor):
        yield


def is_faked(args: tuple[Any, ...]) -> bool:
    """Whether a compiler is calling a graph only to learn its shapes."""
    return any(isinstance(arg, torch._subclasses.FakeTensor) for arg in args)


def is_capturing() -> bool:
    """Whether this thread's calls are being recorded into a CUDA graph, and not run."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def stop_openmp_threads() -> None:
    """A child that is forked while they exist hangs in its first parallel op. Lanes may have started them."""
    with suppress(AttributeError, OSError):
        ctypes.CDLL(torch._C.__file__).omp_pause_resource_all(_HARD_PAUSE)


def allows_tf32_products() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")
