"""People's own kernels, against the references that they register."""

import ctypes

import numpy as np
import pytest
import torch
from planting import Program, batch, gaps, wrong_findings
from torch import nn

import assay
from assay.testing import assert_sound

pytestmark = pytest.mark.filterwarnings("ignore")


def rms_norm(x, weight):
    return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight


def forward_kernel(x, weight, fault):
    x, weight = x.float().numpy(), weight.float().numpy()
    summed = x[:, :-1] if fault == "forward" else x
    return torch.from_numpy(x / np.sqrt(np.square(summed).sum(-1, keepdims=True) / 32 + 1e-6) * weight)


def backward_kernel(gradient, x, weight, fault):
    gradient, x, weight = (tensor.float().numpy() for tensor in (gradient, x, weight))
    scale = 1 / np.sqrt(np.square(x).mean(-1, keepdims=True) + 1e-6)
    normed, scaled = x * scale, gradient * weight
    through_scale = 0 if fault == "backward" else normed * (scaled * normed).mean(-1, keepdims=True)
    return torch.from_numpy(scale * (scaled - through_scale)), torch.from_numpy((gradient * normed).sum(0))


@torch.library.custom_op("mine::norm_backward", mutates_args=())
def backward_op(
    gradient: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, fault: str
) -> list[torch.Tensor]:
    return [part.to(x.dtype) for part in backward_kernel(gradient, x, weight, fault)]


@torch.library.custom_op("mine::norm", mutates_args=())
def custom_op(x: torch.Tensor, weight: torch.Tensor, fault: str) -> torch.Tensor:
    return forward_kernel(x, weight, fault).to(x.dtype)


@torch.library.custom_op("mine::bare_norm", mutates_args=())
def bare_op(x: torch.Tensor, weight: torch.Tensor, fault: str) -> torch.Tensor:
    return forward_kernel(x, weight, fault).to(x.dtype)


def keep(ctx, inputs, output):
    ctx.save_for_backward(*inputs[:2])
    ctx.fault = inputs[2]


def differentiate(ctx, gradient):
    return *backward_op(gradient, *ctx.saved_tensors, ctx.fault), None


backward_op.register_fake(lambda gradient, x, weight, fault: [torch.empty_like(x), torch.empty_like(weight)])
for op in (custom_op, bare_op):
    op.register_fake(lambda x, weight, fault: torch.empty_like(x))
    op.register_autograd(differentiate, setup_context=keep)


class Function(torch.autograd.Function):
    forward = staticmethod(lambda x, weight, fault: bare_op(x, weight, fault))
    setup_context = staticmethod(keep)
    backward = staticmethod(differentiate)


def launcher(x, weight, fault):
    return bare_op(x.contiguous(), weight * 1, fault)


KERNELS = {"mine.norm": custom_op, "Function": Function.apply, "launcher": launcher}
for kernel in (custom_op, Function, launcher):
    assay.register_reference(kernel, lambda x, weight, fault: rms_norm(x, weight))


class Block(nn.Module):
    def __init__(self, kernel, fault=""):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.weight = nn.Linear(32, 32), nn.Parameter(1 + torch.randn(32) / 10)
        self.kernel, self.fault = kernel, fault

    def forward(self, x):
        return self.kernel(self.first(x), self.weight, self.fault).tanh()


def train(kernel, fault="", dtype=torch.bfloat16, **options):
    return assay.check(Block(kernel, fault).to(dtype), batch(dtype), mode="training", **options)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_sound_kernel_passes_with_its_reference(name, dtype):
    verdict = train(
        KERNELS[name], dtype=dtype, backend="inductor" if dtype == torch.bfloat16 else "aot_eager"
    )
    assert verdict, verdict.explanation


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("fault", ["forward", "backward"])
def test_a_fault_is_blamed_on_the_kernel(name, fault):
    verdict = train(KERNELS[name], fault, checks=["ops"])
    assert wrong_findings(verdict) == [("eager", "op", name)]
    assert (", backward:" in verdict.explanation) == (fault == "backward")


def test_an_opaque_op_with_no_reference_shows_the_line_that_registers_one():
    verdict = train(bare_op, checks=["ops"])
    assert gaps(verdict) == {("opaque", "mine.bare_norm"), ("opaque", "mine.norm_backward")}
    assert "assay.register_reference(torch.ops.mine.bare_norm, reference)" in verdict.explanation


def test_any_callable_is_checked_against_a_reference_given_with_it():
    def check(fault):
        inputs = (batch(), torch.ones(32), fault)
        return assay.check(
            bare_op, inputs, reference=lambda x, w, _: rms_norm(x, w), mode="training", checks=["ops"]
        )

    assert check("")
    assert [check(fault).status for fault in ("forward", "backward")] == ["fail_accuracy"] * 2


def test_a_function_leaves_the_module_that_it_names_as_it_was():
    module = nn.BatchNorm1d(32)
    verdict = assert_sound(lambda x: module(x).tanh(), batch(), mode="training", backend="aot_eager")
    assert module.weight.grad is None and not module.running_mean.any()
    assert verdict.coverage["program"][0] >= 6


def copy_into(x, out, rows):
    ctypes.memmove(out.data_ptr(), x.data_ptr(), x[:rows].nbytes)


assay.register_reference(copy_into, lambda x, out, rows: out.copy_(x))


@pytest.mark.parametrize(("rows", "status"), [(64, "pass"), (63, "fail_accuracy")])
def test_a_kernel_that_writes_to_its_argument_with_no_op(rows, status):
    @torch.compiler.disable
    def copied(h):
        out = torch.empty_like(h)
        copy_into(h, out, rows)
        return out

    verdict = assay.check(
        Program(lambda h: copied(h.softmax(1)).log()), batch(), backend="aot_eager_decomp_partition"
    )
    assert verdict.status == status, verdict.explanation


@pytest.mark.parametrize("reference", [lambda x: 1 / 0, lambda x: x], ids=["raises", "too few results"])
def test_a_reference_that_does_not_fit_is_no_pass(reference):
    verdict = assay.check(lambda x: (x * 1, x + 1), batch(), reference=reference, checks=["ops"])
    assert {reason for reason, _ in gaps(verdict)} == {"no_reference"}


def test_what_cannot_have_a_reference_is_refused():
    with pytest.raises(TypeError, match="is not a custom op"):
        assay.register_reference(nn.ReLU(), torch.relu)
    with pytest.raises(ValueError, match="PyTorch's own"):
        assay.register_reference(torch.ops.aten.relu, torch.relu)


def test_a_float32_result_of_16_bit_inputs_is_held_to_float32():
    def check(padding):
        def kernel(x):
            return torch.nn.functional.pad(x.float(), (0, 1), value=padding).logsumexp(1)

        return assay.check(kernel, batch(torch.bfloat16), reference=lambda x: x.logsumexp(1), checks=["ops"])

    assert [check(padding).status for padding in (-torch.inf, -2)] == ["pass", "fail_accuracy"]
