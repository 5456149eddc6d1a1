"""Random ops: sound draws pass, faulty distributions are caught, and no generator is disturbed."""

import math
from contextlib import contextmanager

import pytest
import torch
from planting import DEVICES, wrong_findings
from torch import nn

import assay
from assay import _native
from assay.ir.tensors import lend

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
aten = torch.ops.aten


class Drawing(nn.Module):
    def __init__(self, draw):
        super().__init__()
        self.draw = draw

    def forward(self, x):
        return self.draw(x)


def check(draw, x):
    return assay.check(Drawing(draw), x, checks=["ops"])


def chances(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0)) * 0.98 + 0.01


@contextmanager
def replaced(op, kernel):
    """`kernel` takes the genuine one, and then the arguments."""
    genuine = torch.library.get_kernel(f"aten::{op}", "CPU")

    def faulty(keys, *args, **kwargs):
        return kernel(lambda *a, **k: genuine.call_boxed(keys, *a, **k), *args, **kwargs)

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(op, faulty, "CPU", with_keyset=True, allow_override=True)
        yield


def of_every_float_family(x):
    return [
        torch.bernoulli(x),
        x.clone().bernoulli_(0.001),
        torch.native_dropout(x, 0.1, True)[0],
        torch.rand_like(x),
        x.clone().uniform_(100, 103),
        torch.randn(x.shape, dtype=x.dtype, device=x.device),
        torch.normal(x * 50, x),
        x.clone().random_(-3, 7),
        x.clone().random_(),
        x.clone().exponential_(3),
        x.clone().geometric_(0.002),
        x.clone().log_normal_(),
        x.clone().cauchy_(2, 30),
        torch.poisson(x * 900),
        torch.multinomial(x, 1),
        torch.multinomial(x, 3),
    ]


def of_the_other_families(x):
    whole = x.long()
    return [
        torch.randint(2**62, 2**62 + 5, x.shape, device=x.device),
        whole.random_(),
        whole.bool().random_(),
        whole.to(torch.int8).random_(-128, None),
        torch.randperm(x.numel(), device=x.device),
        torch.multinomial(x, 40, True),
        torch.multinomial(x * (x > 0.1), x.shape[-1]),
        torch.binomial((x * 60).round(), x),
        torch.binomial(torch.full_like(x, 1e6), x),
        torch._standard_gamma(x * 4),
        torch._sample_dirichlet(x * 2),
        torch.randn(x.shape, dtype=torch.complex64, device=x.device),
        torch.rand(x.shape, out=torch.zeros_like(x)),
        torch.normal(x, 0.0),
        x.t().clone().bernoulli_(x[0, 0]),
    ]


def repeats_half_its_mask(dtype):
    """A real fault of CUDA's 16-bit dropout, by plain PyTorch."""
    ones = torch.ones(2**16, device="cuda", dtype=dtype)
    first, second = (torch.dropout(ones, 0.5, True).view(-1, 8) for _ in range(2))
    return torch.equal(first[:, 4:], second[:, :4])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", [(1, 5), (700, 100)])
def test_stock_draws_pass(device, dtype, shape):
    verdict = check(of_every_float_family, chances(*shape).to(device, dtype))
    if device == "cuda" and dtype.itemsize == 2 and repeats_half_its_mask(dtype) and shape[0] > 1:
        assert wrong_findings(verdict) == [("eager", "op", "aten.native_dropout")], verdict.explanation
    else:
        assert verdict, verdict.explanation


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", [(1, 5), (300, 100)])
def test_stock_draws_of_the_other_families_pass(device, shape):
    verdict = check(of_the_other_families, chances(*shape).to(device))
    assert verdict, verdict.explanation


def with_a_period(genuine, x, *args, **kwargs):
    flat = genuine(x, *args, **kwargs).view(-1)
    flat.copy_(flat[torch.arange(len(flat)) % 1000])
    return x


def with_a_stuck_generator(genuine, x, *args, **kwargs):
    with torch.random.fork_rng([]):
        return genuine(x, *args, **kwargs)


def in_one_cycle(genuine, n, *, generator=None, out):
    order = genuine(n, generator=generator, out=out).clone()
    return out.scatter_(0, order, order.roll(1))


def likeliest_first(genuine, x, *args, **kwargs):
    picks = genuine(x, *args, **kwargs)
    return picks.gather(-1, x.gather(-1, picks).argsort(descending=True))


def ones(x):
    return torch.ones(300, 400)


FAULTS = {
    "dropout keeps 88%": (
        "bernoulli_.float",
        lambda g, x, p, **k: g(x, p - 0.02, **k),
        lambda x: x.bernoulli_(0.9),
    ),
    "rare event trebled": (
        "bernoulli_.float",
        lambda g, x, p, **k: g(x, p * 3, **k),
        lambda x: x.bernoulli_(0.001),
    ),
    "repeated mask": ("bernoulli_.float", with_a_period, lambda x: ones(x).bernoulli_(0.9)),
    "fused dropout": (
        "native_dropout",
        lambda g, x, p, t: (lambda m: (x * m / (1 - p), m))(g(x, p + 0.03, t)[1]),
        lambda x: torch.native_dropout(x, 0.1, True),
    ),
    "short of the end": ("uniform_", lambda g, x, *a, **k: g(x, 0, 0.998, **k), lambda x: x.uniform_()),
    "stuck generator": ("uniform_", with_a_stuck_generator, lambda x: ones(x).uniform_()),
    "5% too wide": ("normal_", lambda g, x, *a, **k: g(x, 0, 1.05, **k), lambda x: x.normal_()),
    "clipped tails": ("normal_", lambda g, x, *a, **k: g(x, **k).clamp_(-3, 3), lambda x: x.normal_()),
    "repeated normals": ("normal_", with_a_period, lambda x: ones(x).normal_()),
    "last never drawn": (
        "random_.from",
        lambda g, x, a, b, **k: g(x, a, b - 1, **k),
        lambda x: x.random_(0, 500),
    ),
    "only cycles": ("randperm.generator_out", in_one_cycle, lambda x: torch.randperm(3)),
    "cold token": (
        "multinomial",
        lambda g, x, *a, **k: g(x**1.3, *a, **k),
        lambda x: torch.multinomial((torch.linspace(0, 1, 9000) ** 2000 * 4).softmax(0), 1),
    ),
    "warm picks": (
        "multinomial",
        lambda g, x, *a, **k: g(x**0.8, *a, **k),
        lambda x: torch.multinomial(x**3, 9, True),
    ),
    "ordered picks": ("multinomial", likeliest_first, lambda x: torch.multinomial(x, 3)),
    "exponential rate": (
        "exponential_",
        lambda g, x, r, **k: g(x, r * 1.06, **k),
        lambda x: x.exponential_(2),
    ),
    "geometric chance": ("geometric_", lambda g, x, p, **k: g(x, p * 1.06, **k), lambda x: x.geometric_(0.3)),
    "log-normal mean": ("log_normal_", lambda g, x, *a, **k: g(x, 1.12, 2, **k), lambda x: x.log_normal_()),
    "Cauchy width": ("cauchy_", lambda g, x, *a, **k: g(x, 0, 1.15, **k), lambda x: x.cauchy_()),
    "Poisson rate": ("poisson", lambda g, x, *a: g(x * 1.03, *a), lambda x: torch.poisson(x * 50)),
    "binomial chance": (
        "binomial",
        lambda g, n, p, *a: g(n, p * 0.97, *a),
        lambda x: torch.binomial(x * 0 + 30, x),
    ),
    "gamma shape": ("_standard_gamma", lambda g, x, *a: g(x + 0.1, *a), torch._standard_gamma),
    "Dirichlet spread": ("_sample_dirichlet", lambda g, x, *a: g(x * 1.3, *a), torch._sample_dirichlet),
}


def test_categories_that_can_never_be_drawn_are_noticed():
    def in_coarse_steps(genuine, x, *args, **kwargs):
        sums = x.cumsum(-1).bfloat16().float()
        return genuine(sums.diff(prepend=sums[..., :1] * 0), *args, **kwargs)

    with replaced("multinomial", in_coarse_steps):
        verdict = check(lambda x: torch.multinomial(x.softmax(1), 1), chances(4, 3000))
    assert wrong_findings(verdict) == [("eager", "op", "aten.multinomial")], verdict.explanation


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_distribution_is_blamed_on_its_op(fault):
    op, kernel, draw = FAULTS[fault]
    with replaced(op, kernel):
        verdict = check(lambda x: draw(x.clone()), chances(1, 5))
    assert wrong_findings(verdict) == [("eager", "op", f"aten.{op.partition('.')[0]}")], verdict.explanation
    assert "draws" in verdict.explanation


@pytest.mark.parametrize("device", DEVICES)
def test_no_generator_is_disturbed(device):
    seen = []

    def draw(x):
        own = torch.Generator(device).manual_seed(2)
        torch.manual_seed(1)
        draws = [torch.randn(3, device=device, generator=g) for g in (None, own, None, own)]
        seen.append(torch.cat(draws))
        return x + 1

    draw(torch.zeros(1))
    assert check(draw, torch.zeros(1, device=device))
    assert len(seen) > 1
    assert all(torch.equal(draws, seen[0]) for draws in seen)


def test_parameters_that_share_the_seed_of_the_draw_raise_no_alarm():
    def draw(x):
        torch.manual_seed(0)
        p = torch.rand_like(x)
        torch.manual_seed(0)
        return torch.bernoulli(p)

    verdict = check(draw, torch.zeros(50_000))
    assert verdict, verdict.explanation


@pytest.mark.parametrize(("trials", "chance"), [(12, 0.3), (2000, 0.999), (50_000, 0.4)])
def test_binomial_bounds_hold_the_summed_chances(trials, chance):
    wins = torch.arange(trials + 1, dtype=torch.float64)
    ways = math.lgamma(trials + 1) - (wins + 1).lgamma() - (trials - wins + 1).lgamma()
    exact = (ways + wins * math.log(chance) + (trials - wins) * math.log1p(-chance)).exp().cumsum(0)
    low, high = wins.new_empty(2, len(wins))
    given = wins, torch.full_like(wins, trials), torch.full_like(wins, chance)
    _native.bound_binomial(*map(lend, (*given, low, high)))
    assert (low - 1e-9 <= exact).all() and (exact <= high + 1e-9).all()
    assert (high - low).max() < 0.01
