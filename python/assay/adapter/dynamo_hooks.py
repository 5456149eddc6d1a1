"""When Dynamo quietly leaves code to eager, and how to stop a program from compiling by itself."""

import importlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch

from assay.adapter.hooks import Following, Hook, HookSet
from assay.adapter.replaying import is_replaying
from assay.errors import describe
from assay.ir.gap import Gap, Reason


class DynamoHooks(HookSet):
    def __init__(self) -> None:
        super().__init__("what Dynamo left to eager")
        self.fallbacks: list[Gap] = []

    def hooks(self) -> Mapping[str, Hook]:
        return {
            "torch._dynamo.convert_frame._compile": self._compile,
            "torch._dynamo.convert_frame.exceeds_recompile_limit": self._recompile_limit,
        }

    def _compile(self, *_: Any, **__: Any) -> Following:
        try:
            yield
        except Exception as error:
            # Those two are ordinary graph breaks. Any other ends the case, unless something swallows it.
            if not isinstance(error, torch._dynamo.exc.Unsupported | torch._dynamo.exc.UserError):
                why = " ".join(describe(error).split())
                self.fallbacks.append(Gap(Reason.COMPILER_ERROR, "code that fell back to eager", why))

    def _recompile_limit(self, *_: Any, **__: Any) -> Following:
        is_exceeded, limit = yield
        if is_exceeded:
            self.fallbacks.append(Gap(Reason.RECOMPILE_LIMIT, "code that fell back to eager", limit))


@contextmanager
def own_compilations_off() -> Iterator[None]:
    """Ignores the program's own `torch.compile`. Control flow still needs Dynamo to find its operands."""
    if is_replaying():  # which calls no such thing, and the stance is that of all threads
        yield
        return
    # Not sooner, since importing Dynamo fixes settings that a running program may yet change.
    eval_frame: Any = importlib.import_module("torch._dynamo.eval_frame")
    utils: Any = importlib.import_module("torch._higher_order_ops.utils")
    for_control_flow = utils._set_compilation_env

    @contextmanager
    def with_dynamo() -> Iterator[None]:
        with mock.patch.object(eval_frame, "_stance", eval_frame.DynamoStance()), for_control_flow():
            yield

    with (
        torch.compiler.set_stance("force_eager"),
        mock.patch.object(utils, "_set_compilation_env", with_dynamo),
    ):
        yield


@contextmanager
def claiming_to_compile() -> Iterator[None]:
    """Has `torch.compiler.is_compiling` say yes to an eager program."""
    with mock.patch.object(torch.compiler, "_is_compiling_flag", True, create=True):
        yield
