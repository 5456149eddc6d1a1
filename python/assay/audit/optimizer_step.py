"""The optimizer as a program of its own, which gets the same gradients in every form.

It cannot be judged within a whole step, since it makes a full update of a gradient that is mere rounding.
"""

from dataclasses import replace

import torch

from assay.adapter.watcher import Watcher
from assay.audit.optimizers import Optimizer, adam_step, repeating_groups
from assay.audit.results import Key, Part, Results
from assay.audit.step import Form, Step, as_written, running
from assay.subject import Instance

Tensors = dict[str, torch.Tensor]


class OptimizerStep(Step):
    has_forward = False

    @classmethod
    def after(cls, model: Step, whole: Step) -> "OptimizerStep":
        trained = model.prepare()
        model.run(trained)
        learned = {name: p for name, p in trained.module.named_parameters() if p.grad is not None}
        gradients = {name: parameter.grad for name, parameter in learned.items()}

        def instance(seed: int) -> Instance:
            parameters = {name: parameter.detach().clone() for name, parameter in learned.items()}
            return Instance(torch.nn.Module(), (parameters, gradients), {})

        subject = replace(model.subject, instance=instance)
        return cls(
            subject, model.device, model.seed, True, None, whole.loss_scale, whole.iterations, whole.optimizer
        )

    def run(self, instance: Instance, form: Form = as_written, watcher: Watcher | None = None) -> Results:
        parameters: Tensors = instance.args[0]
        gradients: Tensors = instance.args[1]
        # One graph of every parameter takes as long to compile as the model. Upstream's step needs it anyway.
        is_whole = form is as_written or self.loss_scale is not None
        adam_form = form(adam_step, instance)
        with running(form, watcher):
            for group in filter(None, [list(parameters)] if is_whole else repeating_groups(parameters)):
                optimizer = Optimizer(self.optimizer, [parameters[name] for name in group], adam_form)
                for _ in range(self.iterations):
                    optimizer.step([gradients[name] for name in group])
        return {Key(Part.MODULE, name): parameter for name, parameter in parameters.items()}
