"""Sparse and nested tensors, through their dense values."""

import pytest
import torch
from planting import DEVICES, Program, batch, wrong_findings
from torch import nn
from torch.nn import functional

import assay
from assay.testing import assert_sound

pytestmark = pytest.mark.filterwarnings("ignore")


def repeated_entries(h):
    indices = torch.tensor([[0, 1, 1, 5], [2, 3, 3, 0]], device=h.device)
    return torch.sparse_coo_tensor(indices, h[0, :4], (8, 64))


def nested(h, **options):
    return torch.nested.as_nested_tensor([h[:5], h[5:8], h[8:20]], **options)


SOUND = {
    "coo": lambda h: (h.relu().to_sparse() * h.sin()).to_dense(),
    "coo result": lambda h: (h.relu().to_sparse().t() * 2).coalesce(),
    "repeated entries": lambda h: torch.sparse.mm(repeated_entries(h), h),
    "softmax": lambda h: torch.sparse.softmax(h.relu().to_sparse(), 1).values().exp(),
    "added in place": lambda h: h.clone().add_(h.relu().to_sparse(), alpha=3),
    "csr": lambda h: h.relu().to_sparse_csr() @ h.T,
    "csc": lambda h: h.relu().view(1, 64, 32).to_sparse_csc().to_dense(),
    "blocks": lambda h: h.to_sparse_bsr((4, 2)).sin().to_dense(),
    "nested": lambda h: functional.linear(nested(h).relu(), h[:7]).softmax(2).to_padded_tensor(1),
    "nested result": lambda h: functional.layer_norm(nested(h), [32], h[0], h[1]),
    "jagged": lambda h: (nested(h, layout=torch.jagged) * 2).sin().values(),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", SOUND)
def test_a_sound_program_passes(name, device):
    part = torch.compiler.disable(SOUND[name])
    program = Program(lambda h: part(functional.gelu(h))).to(device)
    assert_sound(program, batch().to(device), backend="aot_eager_decomp_partition")


@pytest.mark.parametrize("device", DEVICES)
def test_a_sparse_gradient_is_a_result(device):
    module = nn.Sequential(nn.Embedding(50, 8, sparse=True), nn.Tanh()).to(device)
    assert_sound(module, torch.tensor([3, 4, 4, 9], device=device), mode="training", backend="aot_eager")


def test_a_sparse_product_that_is_wrong_in_every_dtype_is_caught():
    """PyTorch scales only the first column."""
    verdict = assay.check(lambda x: (x[:, :1].relu().to_sparse() * x).to_dense(), batch(), checks=["ops"])
    assert wrong_findings(verdict) == [("eager", "op", "aten.mul")]


def test_a_nested_op_that_is_wrong_in_every_dtype_is_caught():
    genuine = torch.library.get_kernel("aten::tanh", "NestedTensorCPU")
    with torch.library._scoped_library("aten", "IMPL") as library:
        faulty = lambda keys, x: genuine.call_boxed(keys, x) * 1.001  # noqa: E731
        library.impl("tanh", faulty, "NestedTensorCPU", with_keyset=True, allow_override=True)
        verdict = assay.check(lambda x: nested(x).tanh().to_padded_tensor(0), batch(), checks=["ops"])
    assert wrong_findings(verdict) == [("eager", "op", "aten.tanh")]
