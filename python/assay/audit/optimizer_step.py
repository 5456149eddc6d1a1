"""The optimizer as a program of its own, which gets the same gradients in every form.

It cannot be judged within a whole step, since it makes a full update of a gradient that is mere rounding.
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import torch

from assay.audit.optimizers import Optimizer, adam_step, repeating_groups
from assay.audit.step import Form, Results, Step, as_written
from assay.subject import Instance


class OptimizerStep(Step):
    has_forward = False

    @classmethod
    def after(cls, model: Step, settings: dict[str, Any]) -> "OptimizerStep":
        trained = model.prepare()
        model.run(trained)
        learned = {name: p for name, p in trained.module.named_parameters() if p.grad is not None}
        gradients = {name: parameter.grad for name, parameter in learned.items()}

        def instance(seed: int) -> Instance:
            parameters = {name: parameter.detach().clone() for name, parameter in learned.items()}
            return Instance(torch.nn.Module(), (parameters, gradients), {})

        return cls(replace(model.subject, instance=instance), model.key, settings, model.seed, False)

    def run(
        self, instance: Instance, form: Form = as_written, watcher: AbstractContextManager[Any] | None = None
    ) -> Results:
        parameters: Results = instance.args[0]
        gradients: Results = instance.args[1]
        # One graph of every parameter takes as long to compile as the model. Upstream's step needs it anyway.
        is_whole = form is as_written or self.settings["loss"] == "upstream"
        adam_form = form(adam_step, instance)
        with watcher or nullcontext():
            for group in filter(None, [list(parameters)] if is_whole else repeating_groups(parameters)):
                optimizer = Optimizer(self.settings["optimizer"], [parameters[n] for n in group], adam_form)
                for _ in range(self.settings["iterations"]):
                    optimizer.step([gradients[name] for name in group])
        return parameters
