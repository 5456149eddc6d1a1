"""Where many answers are right, each is judged by its residual."""

import pytest
import torch
from planting import DEVICES, wrong_findings
from torch import linalg

import assay
from assay.testing import assert_sound

pytestmark = pytest.mark.filterwarnings("ignore")
OPS = {
    "_linalg_eigh": linalg.eigh,
    "_linalg_svd": linalg.svd,
    "linalg_eig": linalg.eig,
    "linalg_qr": linalg.qr,
    "geqrf": torch.geqrf,
    "linalg_lu": linalg.lu,
    "linalg_lu_factor_ex": linalg.lu_factor_ex,
    "linalg_ldl_factor_ex": linalg.ldl_factor_ex,
}
PARTS = [linalg.eigvalsh, linalg.svdvals, linalg.eigvals, lambda a: linalg.qr(a, "r")]


def matrices(order=24, dtype=torch.float32):
    """With a spectrum of six decades, with one of repeated values, and with none in particular."""
    plain = torch.randn(order, order, dtype=dtype, generator=torch.Generator().manual_seed(order))
    basis = linalg.qr(plain)[0]
    spectra = [torch.logspace(0, -6, order), torch.arange(order) // 8 + 1.0]
    return torch.stack([*(basis * values @ basis.mH for values in spectra), plain])


def outputs(function):
    return lambda a: [*function(a)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64], ids=str)
@pytest.mark.parametrize("order", [1, 3, 24, 100])
def test_stock_factorisations_pass(order, dtype, device):
    functions = [*OPS.values(), *PARTS]
    inputs = matrices(order, dtype).to(device)
    assert_sound(lambda a: [[*function(a)] for function in functions], inputs, checks=["ops"])


@pytest.mark.parametrize("op", OPS)
def test_a_result_that_is_slightly_off_is_wrong(op):
    genuine = torch.library.get_kernel(f"aten::{op}", "CPU")

    def faulty(keys, a, *args, **kwargs):
        first, *rest = genuine.call_boxed(keys, a, *args, **kwargs)
        return first if a.dtype == torch.float64 else first * 1.0002, *rest

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(op, faulty, "CPU", with_keyset=True, allow_override=True)
        verdict = assay.check(outputs(OPS[op]), matrices(), checks=["ops"])
    assert wrong_findings(verdict) == [("eager", "op", f"aten.{op}")]
    assert "in the test that" in verdict.explanation


@pytest.mark.parametrize("device", DEVICES)
def test_a_compiled_program_is_judged_on_both_sides_of_one(device):
    def program(a):
        values, vectors = linalg.eigh(a @ a.mT)
        u, s, vh = linalg.svd(a[:5] * 2)
        return (vectors * values) @ vectors.mT, u * s @ vh[:5], linalg.qr(a)[1].abs()

    assert_sound(program, matrices(8)[2].to(device), mode="training")
