"""One execution of the program under test: forward, backward and optimizer, ending in named results."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, ClassVar, Protocol

import numpy as np
import torch

from assay._native import CaseRequest
from assay.adapter.dynamo_hooks import own_compilations_off
from assay.adapter.numerics import seed_libraries
from assay.adapter.ops import has_plain_storage, leaves_of
from assay.adapter.watcher import Watcher, bypasses_reported, unwatched
from assay.audit.lanes.tracking import Tracking
from assay.audit.optimizers import Optimizer, adam_step
from assay.audit.results import Key, Leaves, Part, Results, State, returned_leaves
from assay.ir.contents import as_tensor
from assay.ir.copying import map_tensors
from assay.subject import Instance, Subject

_AUTOCAST = {"amp_bf16": torch.bfloat16, "amp_fp16": torch.float16}
_COTANGENT_ELEMENTS = 8192  # beyond this the cotangent shrinks, so that float16 gradients stay finite


class Form(Protocol):
    """A way of running the program: as it is, or compiled."""

    def __call__(self, function: Callable[..., Any], instance: Instance) -> Callable[..., Any]: ...


def as_written(function: Callable[..., Any], instance: Instance) -> Callable[..., Any]:
    return function


@contextmanager
def running(form: Form, watcher: Watcher | None) -> Iterator[None]:
    with ExitStack() as stack:
        if form is as_written:
            stack.enter_context(own_compilations_off())
        if watcher:
            stack.enter_context(bypasses_reported())
            stack.enter_context(watcher)
        if isinstance(watcher, Tracking):
            stack.enter_context(watcher.executor.beside(watcher))
        yield


@dataclasses.dataclass
class Step:
    subject: Subject
    device: torch.device
    seed: int = 0
    is_training: bool = False
    autocast_dtype: torch.dtype | None = None
    loss_scale: float | None = None  # with one, the backward starts from upstream's loss
    iterations: int = 1
    optimizer: str = ""
    differentiates_inputs: bool = False
    resized: bool = False  # runs at a second batch size
    has_forward: ClassVar[bool] = True
    # What the first execution showed.
    tracked: set[Key] | None = dataclasses.field(default=None, init=False)
    numbers: set[Key] = dataclasses.field(default_factory=set, init=False)  # results that are not tensors
    ran_backward: bool = dataclasses.field(default=False, init=False)
    ignored: set[Key] = dataclasses.field(default_factory=set, init=False)  # they are no result of computing
    _cotangents: dict[Any, torch.Tensor] = dataclasses.field(default_factory=dict, init=False)

    @staticmethod
    def of(subject: Subject, request: CaseRequest) -> "Step":
        key, settings = request.key, request.settings
        is_training, takes_loss = key.mode == "training", settings.loss == "upstream"
        return Step(
            subject,
            torch.device(key.device),
            settings.seed,
            is_training,
            _AUTOCAST.get(key.dtype),
            settings.loss_scale if takes_loss else None,
            settings.iterations,
            settings.optimizer if is_training else "",
            # A file's inputs get gradients too, so that a program with no parameters has a backward pass.
            differentiates_inputs=is_training and key.suite == "file" and not takes_loss,
        )

    def prepare(self) -> Instance:
        module, args, kwargs = self.subject.instance(self.seed)
        tensors = [leaf for leaf in leaves_of((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        if self.resized:
            batch = next((tensor.shape[0] for tensor in tensors if tensor.dim()), None)
            args, kwargs = map_tensors(
                lambda t: _one_more_row(t) if t.shape[:1] == (batch,) else t, (args, kwargs)
            )
        if self.differentiates_inputs:
            args, kwargs = map_tensors(
                lambda t: t.requires_grad_() if t.is_floating_point() else t, (args, kwargs)
            )
        return Instance(module, args, kwargs)

    def reseed(self) -> None:
        seed_libraries(self.seed)

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, self.autocast_dtype) if self.autocast_dtype else nullcontext()

    def run(self, instance: Instance, form: Form = as_written, watcher: Watcher | None = None) -> Results:
        """The results may share memory with the module, and so last only until the next `prepare`."""
        module, args, kwargs = instance
        forward = form(module, instance)
        inputs = {f"input {i}": x for i, x in enumerate(leaves_of((args, kwargs))) if torch.is_tensor(x)}
        learned = {
            name: t
            for name, t in (*module.named_parameters(), *inputs.items())
            if t.requires_grad and t.is_leaf
        }
        owned = dict(module.named_buffers()) | dict(module.named_parameters() if self.optimizer else {})
        state = State(instance, filter(has_plain_storage, (*owned.values(), *inputs.values())))
        optimizer = None
        self.reseed()
        with torch.set_grad_enabled(self.is_training), running(form, watcher):
            for _ in range(self.iterations):
                for tensor in learned.values():
                    tensor.grad = None
                leaves = self._forward_and_backward(forward, instance)
                if self.optimizer:
                    optimizer = self._optimize(instance, form, optimizer)
        if self.is_training:
            self.ran_backward |= any(t.grad is not None for t in learned.values())
            for name, t in learned.items():
                leaves[Key(Part.GRADIENT, f"{name}.grad")] = torch.zeros_like(t) if t.grad is None else t.grad
        for part, tensors in ((Part.MODULE, owned), (Part.INPUT, inputs)):
            leaves |= {Key(part, name): t for name, t in tensors.items() if has_plain_storage(t)}
        changed = state.changed(self.tracked)
        leaves |= changed
        if self.tracked is None:
            self.tracked = set(changed)
            self.numbers = {key for key, leaf in leaves.items() if not torch.is_tensor(leaf)}
        return {key: as_tensor(leaf).detach() for key, leaf in leaves.items() if key not in self.ignored}

    def _forward_and_backward(self, forward: Callable[..., Any], instance: Instance) -> Leaves:
        with self.autocast():
            output = self.subject.drive(forward, instance)
            if self.is_training and self.loss_scale is not None:
                loss = self.subject.loss(output) * self.loss_scale
            else:
                loss, leaves = None, returned_leaves(output, instance.module)
        if loss is not None:
            torch.autograd.backward(loss)
            return {Key(Part.OUTPUT, "output 0"): loss}
        roots = [leaf for leaf in leaves.values() if isinstance(leaf, torch.Tensor) and leaf.requires_grad]
        if self.is_training and roots:
            torch.autograd.backward(roots, [self._cotangent(i, root) for i, root in enumerate(roots)])
            self.ran_backward = True
        return leaves

    def _cotangent(self, position: int, root: torch.Tensor) -> torch.Tensor:
        """Odd sixteenths with mean one half: exact in every dtype, and sums of them do not cancel."""
        key = (position, root.shape, root.dtype)
        with unwatched():
            if key not in self._cotangents:
                draws = np.random.default_rng([self.seed % 2**32, position]).integers(
                    0, 16, root.shape, np.int8
                )
                halvings = int(math.log2(max(1, root.numel() / _COTANGENT_ELEMENTS)) / 2)
                self._cotangents[key] = (torch.tensor(draws * 2 - 7) / 2 ** (4 + halvings)).to(root.dtype)
            if self.subject.arrange_gradient:
                return self.subject.arrange_gradient(self._cotangents[key], root)
            return self._cotangents[key].to(root.device, copy=True, non_blocking=root.is_cuda)

    def _optimize(self, instance: Instance, form: Form, optimizer: Optimizer | None) -> Optimizer | None:
        """Takes a step, and gives the optimizer for the next one."""
        pairs = [(p, p.grad) for p in instance.module.parameters() if p.grad is not None]
        if pairs:
            parameters, gradients = map(list, zip(*pairs, strict=True))
            optimizer = optimizer or Optimizer(self.optimizer, parameters, form(adam_step, instance))
            optimizer.step(gradients)
        return optimizer


def _one_more_row(tensor: torch.Tensor) -> torch.Tensor:
    return torch.cat([tensor, tensor[:1]]).detach().requires_grad_(tensor.requires_grad)
