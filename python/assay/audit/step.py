"""One execution of the program under test: forward, backward and optimizer, ending in named results."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Protocol

import numpy as np
import torch

from assay.adapter.ops import leaves_of, unwatched
from assay.audit.optimizers import Optimizer, adam_step
from assay.models.draws import seed_libraries
from assay.models.placement import map_tensors
from assay.subject import Instance, Subject

Results = dict[str, torch.Tensor]
_AUTOCAST = {"amp_bf16": torch.bfloat16, "amp_fp16": torch.float16}
_COTANGENT_ELEMENTS = 8192  # beyond this the cotangent shrinks, so that float16 gradients stay finite


class Form(Protocol):
    """A way of running the program: as it is, or compiled."""

    def __call__(self, function: Callable[..., Any], instance: Instance) -> Callable[..., Any]: ...


def as_written(function: Callable[..., Any], instance: Instance) -> Callable[..., Any]:
    return function


def _result_leaves(output: Any) -> Iterator[Any]:
    for leaf in leaves_of(output):
        if dataclasses.is_dataclass(leaf):
            yield from _result_leaves([getattr(leaf, field.name) for field in dataclasses.fields(leaf)])
        elif isinstance(leaf, torch.Tensor | int):
            yield leaf


@dataclasses.dataclass
class Step:
    subject: Subject
    key: dict[str, str]
    settings: dict[str, Any]
    seed: int
    differentiates_inputs: bool
    resized: bool = False  # runs at a second batch size
    has_forward: ClassVar[bool] = True
    _cotangents: dict[Any, torch.Tensor] = dataclasses.field(default_factory=dict, init=False)

    @property
    def is_training(self) -> bool:
        return self.key["mode"] == "training"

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

    def autocast(self) -> AbstractContextManager[Any]:
        dtype = _AUTOCAST.get(self.key["dtype"])
        return torch.autocast(torch.device(self.key["device"]).type, dtype) if dtype else nullcontext()

    def run(
        self, instance: Instance, form: Form = as_written, watcher: AbstractContextManager[Any] | None = None
    ) -> Results:
        """The results may share memory with the module, and so last only until the next `prepare`."""
        module, args, kwargs = instance
        forward = form(module, instance)
        inputs = {
            f"input {i}": x for i, x in enumerate(leaves_of((args, kwargs))) if isinstance(x, torch.Tensor)
        }
        learned = {
            name: t
            for name, t in (*module.named_parameters(), *inputs.items())
            if t.requires_grad and t.is_leaf
        }
        optimizer = None
        seed_libraries(self.seed)
        with torch.set_grad_enabled(self.is_training), watcher or nullcontext():
            for _ in range(self.settings["iterations"]):
                for tensor in learned.values():
                    tensor.grad = None
                outputs = self._forward_and_backward(forward, args, kwargs)
                if self.is_training and self.settings["optimizer"]:
                    optimizer = self._optimize(instance, form, optimizer)
        results = {f"output {i}": torch.as_tensor(leaf) for i, leaf in enumerate(outputs)}
        if self.is_training:
            results |= {
                f"{name}.grad": torch.zeros_like(t) if t.grad is None else t.grad
                for name, t in learned.items()
            }
            results |= dict(module.named_parameters()) if self.settings["optimizer"] else {}
        return {
            name: tensor.detach()
            for name, tensor in (results | dict(module.named_buffers()) | inputs).items()
        }

    def _forward_and_backward(self, forward: Callable[..., Any], args: Any, kwargs: Any) -> list[Any]:
        takes_loss = self.is_training and self.settings["loss"] == "upstream"
        with self.autocast():
            output = forward(*args, **kwargs)
            loss = self.subject.loss(output) * self.settings["loss_scale"] if takes_loss else None
        if loss is not None:
            torch.autograd.backward(loss)
            return [loss]
        outputs = list(_result_leaves(output))
        roots = [leaf for leaf in outputs if isinstance(leaf, torch.Tensor) and leaf.requires_grad]
        if self.is_training and roots:
            torch.autograd.backward(roots, [self._cotangent(i, root) for i, root in enumerate(roots)])
        return outputs

    def _cotangent(self, position: int, root: torch.Tensor) -> torch.Tensor:
        """Odd sixteenths with mean one half: exact in every dtype, and sums of them do not cancel."""
        key = (position, root.shape, root.dtype)
        with unwatched():
            if key not in self._cotangents:
                draws = np.random.default_rng([self.seed % 2**32, position]).integers(
                    0, 16, root.shape, np.int8
                )
                halvings = int(math.log2(max(1, root.numel() / _COTANGENT_ELEMENTS)) / 2)
                self._cotangents[key] = torch.tensor(draws * 2 - 7).to(root.dtype).div_(2 ** (4 + halvings))
            return self._cotangents[key].to(root.device, copy=True)

    def _optimize(self, instance: Instance, form: Form, optimizer: Optimizer | None) -> Optimizer | None:
        """Takes a step, and gives the optimizer for the next one."""
        pairs = [(p, p.grad) for p in instance.module.parameters() if p.grad is not None]
        if pairs:
            parameters, gradients = map(list, zip(*pairs, strict=True))
            optimizer = optimizer or Optimizer(
                self.settings["optimizer"], parameters, form(adam_step, instance)
            )
            optimizer.step(gradients)
        return optimizer


def _one_more_row(tensor: torch.Tensor) -> torch.Tensor:
    return torch.cat([tensor, tensor[:1]]).detach().requires_grad_(tensor.requires_grad)
