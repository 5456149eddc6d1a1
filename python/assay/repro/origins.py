"""Where a search starts: the finding's stored ops, the model's captured graphs, or the model as it is."""

import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from assay import models
from assay._native import Stage
from assay.adapter.ops import op_of, version_of
from assay.adapter.standalone import fragment_of
from assay.audit.evidence import load_ops
from assay.audit.oracle import Oracle
from assay.audit.step import Step
from assay.errors import BadRequest
from assay.ir.copying import copies_keeping_aliases, map_tensors
from assay.ir.fragment import Fragment, Node, Ref
from assay.ir.tensors import same_bits
from assay.models import files, recipe
from assay.models.ops.samples import OpSamples
from assay.repro.calls import in_two_layouts, programs_of_calls
from assay.repro.program import Program
from assay.repro.request import Request
from assay.repro.rewiring import with_output_strides
from assay.repro.symptoms.derivatives import differentiated
from assay.repro.symptoms.identities import if_factorised
from assay.repro.symptoms.references import MODEL_MODULE


class Origins:
    def __init__(self, request: Request, oracle: Oracle) -> None:
        self._request, self._oracle = request, oracle
        self._key, self._settings, self._finding = request.case.key, request.case.settings, request.finding
        self._device = torch.device(self._key.device).type

    @cached_property
    def _samples(self) -> OpSamples:
        if self._settings.large:
            raise BadRequest("the inputs of a large sample are too many bytes to keep beside a script")
        print(f"say: Making sample {self._finding.sample} of {self._key.model}", flush=True)
        return OpSamples(self._key)

    def sample(self, seed: int) -> Step:
        """Of the ops suite. Making it runs it."""
        subject = self._samples(seed, self._finding.sample).subject
        return replace(Step.of(subject, self._request.case), seed=seed, optimizer="", iterations=1)

    @cached_property
    def _step(self) -> Step:
        case, seed = self._request.case, self._finding.seed
        if self._key.suite == "ops":
            return self.sample(seed)
        print(f"say: Loading the model {case.settings.model_file or case.key.model}", flush=True)
        step = replace(Step.of(models.load(case), case), seed=seed)
        if self._key.suite == "file":
            builder = files.builder_of(recipe.Request.of(case))
            sys.modules[MODEL_MODULE] = sys.modules[builder.__module__]
        try:
            if step.differentiates_inputs:
                step.run(step.prepare())
        except RuntimeError:  # it may overwrite its inputs, say
            return replace(step, differentiates_inputs=False)
        return step

    def _autocast(self) -> torch.dtype | None:
        return torch.get_autocast_dtype(self._device) if torch.is_autocast_enabled(self._device) else None

    def stored_ops(self) -> Iterator[Program]:
        """The ops behind the wrong result, then all that their kernel did, with the strides that it wrote."""
        for ops_file, inputs_file in self._request.stored_ops:
            try:
                stored = load_ops(ops_file, inputs_file)
            except AttributeError:  # the model brings an op of its own
                self._step.prepare()
                stored = load_ops(ops_file, inputs_file)
            program = Program(
                stored.fragment,
                [],
                self._device,
                is_aten=True,
                second_opinion=stored.second_opinion,
                weights=frozenset(stored.constants),
            ).tidied(stored.inputs)
            if any(x.requires_grad for x in program.inputs):
                yield differentiated(program, self._finding.backward)
                continue
            yield (program := if_factorised(program))
            if not program.symptom and (laid_out := with_output_strides(program, stored.output_strides)):
                yield laid_out

    def calls_in_two_layouts(self) -> Iterator[Program]:
        """For an eager op that keeps a plan from an earlier call, and so is right when it is called alone."""
        finding = self._finding
        if finding.stage is Stage.OP and finding.sample >= 0 and self._request.stored_ops:
            yield from in_two_layouts(lambda: self.sample(finding.seed), finding.ops[0], self._device)

    def calls_of_the_op(self) -> Iterator[Program]:
        """For an eager op or a hand-written kernel, whose call the run did not store, or not whole."""
        finding = self._finding
        if finding.ops and (finding.stage is Stage.OP or finding.ops[0] == f"triton.{finding.kernel}"):
            yield from programs_of_calls(self._oracle, self._step, finding)

    def captured_graphs(self) -> list[Program]:
        """Each graph that Dynamo captures in the step, with the inputs of its first call."""
        if self._finding.stage is Stage.DYNAMO:  # its graphs already differ from the program
            return []
        calls: dict[torch.fx.GraphModule, tuple[Program, list[Any]]] = {}
        fresh = self._step.prepare()
        owned = {id(x): x for x in (*fresh.module.parameters(), *fresh.module.buffers())}

        def record(module: torch.fx.GraphModule, _: Any) -> Callable[..., Any]:
            def call(*args: Any) -> Any:
                if module in calls:
                    return module(*args)
                needs = [torch.is_grad_enabled() and getattr(x, "requires_grad", False) for x in args]
                with torch.no_grad():
                    copies = zip(copies_keeping_aliases(list(args)), needs, strict=True)
                inputs = [x.requires_grad_() if needed else x for x, needed in copies]
                program = Program(fragment_of(module), [], self._device, self._autocast())
                given = dict(zip(program.fragment.inputs, args, strict=True))
                versions = {number: version_of(x) for number, x in given.items() if id(x) in owned}
                calls[module], results = (program, inputs), module(*args)
                program.weights = frozenset(n for n in versions if version_of(given[n]) == versions[n])
                return results

            return call

        torch.compiler.reset()
        self._step.run(
            fresh, lambda function, instance: torch.compile(function, backend=record, dynamic=False)
        )
        programs = []
        for program, inputs in calls.values():
            try:
                programs.append(program.tidied(inputs))
            except Exception as error:
                print(f"a graph cannot be replayed: {error!r}")
        return programs

    def _writes_to_buffers(self) -> bool:
        instance = self._step.prepare()
        before = [buffer.clone() for buffer in instance.module.buffers()]
        self._step.run(instance)
        return not all(map(same_bits, before, instance.module.buffers()))

    def whole_model(self) -> list[Program]:
        if self._key.suite != "file":  # a suite's model cannot be built without Assay
            return []
        step = self._step
        if self._settings.export_mode == "aot_inductor" and self._writes_to_buffers():
            return []  # a package keeps its own, which the script could not read
        inputs: list[torch.Tensor] = []

        def refer(tensor: torch.Tensor) -> Any:
            inputs.append(tensor)
            return Ref(len(inputs) - 1)

        module, args, kwargs = step.prepare()
        args, kwargs = map_tensors(refer, (args, kwargs))
        fragment = Fragment(
            list(range(len(inputs))), [Node(len(inputs), op_of(module), args, kwargs, ())], []
        )
        with step.autocast():
            return [
                Program(
                    fragment,
                    inputs,
                    self._device,
                    self._autocast(),
                    build_model=lambda: step.prepare().module,
                    returns_tree=True,
                )
            ]

    def describe_builder(self) -> dict[str, Any]:
        """How the run called the builder of a file model, as `Builder` in app/repro/draft.h."""
        if "_step" not in vars(self) or self._key.suite != "file":
            return {}
        path, name = files.split_builder(self._settings.model_file)
        takes = inspect.signature(files.builder_of(recipe.Request.of(self._request.case))).parameters
        return {
            "file": str(path),
            "name": name,
            "takes_seed": "seed" in takes,
            "takes_batch_size": "batch_size" in takes,
        }
