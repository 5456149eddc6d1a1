"""The programs that `assay repro` tries: how they are stored, rewired and written."""

import ast

import pytest
import torch

from assay import _native
from assay.adapter.kernel_plan import KernelGraph, Launch, Step
from assay.adapter.ops import op_of
from assay.audit.evidence import KernelClaim, load_ops, save_claim
from assay.audit.lanes.evaluation import Evaluation
from assay.ir.fragment import Fragment, Node, Ref
from assay.repro.listing import listing_of
from assay.repro.program import Program
from assay.repro.rewiring import simplifications, with_output_strides

aten = torch.ops.aten


def node(id, op, *args, **kwargs):
    return Node(id, op_of(op), args, kwargs, (torch.float32,))


def program_of(x, *nodes):
    return Program(Fragment([0], list(nodes), [Ref(nodes[-1].id)]), [], "cpu", is_aten=True).tidied([x])


def result_of(program):
    return program.fragment.run(program.inputs)[-1]


def saved_and_loaded(folder, inputs, strides):
    fragment = Fragment([0, 1], [node(2, aten.add.Tensor, Ref(0), Ref(1))], [Ref(2)])
    claim = KernelClaim(Evaluation(fragment, inputs), [], _native.Scope.GENERATED_KERNEL, strides=strides)
    save_claim(claim, folder)
    return load_ops(folder / "fragment.json", folder / "inputs.safetensors")


def test_evidence_keeps_shared_storage_and_alignment(tmp_path):
    whole = torch.arange(100.0)
    first, second = saved_and_loaded(tmp_path, [whole[21:29], whole[19:35:2]], {}).inputs
    assert (first.tolist(), second.tolist()) == (whole[21:29].tolist(), whole[19:35:2].tolist())
    assert (first.data_ptr() - second.data_ptr(), second.data_ptr() % 64) == (8, 12)


def test_evidence_gives_back_the_strides_that_a_kernel_read_and_wrote(tmp_path):
    x = torch.arange(12.0).view(3, 4)
    stored = saved_and_loaded(tmp_path, [x, x.clone()], {0: (8, 1), 2: (1, 3)})
    program = Program(stored.fragment, [], "cpu").tidied(stored.inputs)
    result = result_of(with_output_strides(program, stored.output_strides))
    assert (stored.inputs[0].stride(), result.stride()) == ((8, 1), (1, 3))
    assert torch.equal(result, 2 * x)
    assert with_output_strides(program, [[4, 1]]) is None


def test_a_kernel_that_adds_a_convolutions_bias_starts_from_the_copy_that_it_loads():
    cast = Node(3, op_of(aten._to_copy.default), (Ref(2),), {"dtype": torch.half}, (torch.half,))
    convolution = node(4, aten.convolution.default, Ref(0), Ref(1), Ref(3))
    graph = KernelGraph(Fragment([0, 1, 2], [cast, convolution], [Ref(4)]), 10, {})
    total, copy = graph.split_bias(4, rank=4), graph.add_copy(3, consumer=4)
    steps = [Step(0, 0, [copy]), Step(1, 1, [4]), Step(2, 2, [total], loads=[copy, 4])]
    plan = graph.plan([Launch("", False)] * 3, steps, [[copy], [4], [total]], set())
    assert plan.probes[2][1][0].fragment.inputs == [copy, 4]


def test_a_chain_of_views_becomes_a_slice_and_a_permute():
    program = program_of(
        torch.randn(2, 6, 3, 5),
        node(1, aten.sin.default, Ref(0)),
        node(2, aten.permute.default, Ref(1), [0, 2, 3, 1]),
        node(3, aten.split_with_sizes.default, Ref(2), [2, 4], -1),
        node(4, aten.permute.default, Ref(3, 1), [0, 1, 3, 2]),
        node(5, aten.expand.default, Ref(4), [2, 3, 4, 5]),
        node(6, aten.clone.default, Ref(5)),
    )
    merged = next(simplifications(program))[1].pruned()
    assert [node.op.name for node in merged.fragment.nodes] == ["sin", "slice", "permute", "clone"]
    assert torch.equal(result_of(merged), result_of(program))


def test_an_op_is_skipped_without_cutting_the_program_in_two():
    x = torch.randn(4)
    program = program_of(
        x, *(node(i + 1, op.default, Ref(i)) for i, op in enumerate([aten.sin, aten.neg, aten.exp]))
    )
    assert torch.equal(result_of(dict(simplifications(program))[2].pruned()), x.sin().exp())


def test_stored_text_cannot_become_code():
    def statement(kwargs):
        fragment = Fragment([0], [node(1, aten.gelu.default, Ref(0), **kwargs)], [Ref(1)])
        return listing_of(Program(fragment, [torch.ones(1)], "cpu"), differentiates=False).statements[0]

    text = "'); exit()#\n"
    assert ast.parse(statement({"approximate": text})).body[0].value.keywords[0].value.value == text
    with pytest.raises(ValueError, match="identifier"):
        statement({"a=exit(), b": 1})
