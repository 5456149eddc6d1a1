"""Hand-written Triton kernels are judged against their own source.

Without a GPU the "compiler" is each kernel's formula in float32, which owes nothing to Assay.
"""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from planting import needs_cuda

triton = pytest.importorskip("triton")

import triton_kernels as kernels  # noqa: E402
from torch._higher_order_ops import triton_kernel_wrap  # noqa: E402

import assay  # noqa: E402
from assay.adapter.triton_launch import Launch, launch_in  # noqa: E402
from assay.adapter.watcher import bypasses_reported  # noqa: E402
from assay.audit.checks.launches import LaunchWork, judge_launch, judge_node  # noqa: E402
from assay.audit.lanes.tracking import Tracking  # noqa: E402
from assay.audit.oracle import Oracle  # noqa: E402

CPU = Oracle(torch.device("cpu"))
TENSOR_CORES = Oracle(torch.device("cuda"), on_cpu=True)


def by_formula(case, tensors, dtype):
    given = {name: tensors[name] for name in inspect.signature(case.formula).parameters}
    return case.formula(**{k: x.to(dtype) if x.is_floating_point() else x for k, x in given.items()})


def emulate(case, tensors, fault=None):
    for name, value in by_formula(case, tensors, torch.float32).items():
        tensors[name].copy_(fault(value) if fault else value)


def launch_of(case, fault=None):
    launch = Launch(case.kernel, case.arguments, case.grid)
    launch.run = lambda: emulate(case, launch.tensors, fault)
    return launch


def outcome_of(judgement):
    verdict, gap = judgement.assessment.verdict, judgement.assessment.gap
    return (
        (verdict.outcome.name.lower(), verdict.reason + judgement.detail)
        if verdict
        else ("unchecked", gap.why)
    )


def judged(case, fault=None, oracle=CPU):
    return outcome_of(judge_launch(oracle, launch_of(case, fault)))


def one_percent(value):
    return value * 1.01 if value.is_floating_point() else value + (value % 7 == 0)


@pytest.fixture
def compiler(monkeypatch):
    """Makes every launch run a case's formula. Gives the list of those launches."""

    def install(case, fault=None):
        def run(kernel, *args, grid, warmup, **kwargs):
            launches.append(dict(zip(kernel.arg_names, args, strict=False)) | kwargs)
            emulate(case, launches[-1], fault)

        launches = []
        monkeypatch.setattr(triton.JITFunction, "run", run)
        return launches

    return install


def check(case, **options):
    kernel, grid, fresh = case.kernel, case.grid, case.fresh
    settings = {name: x for name, x in case.arguments.items() if not torch.is_tensor(x)}

    class Launching(torch.nn.Module):
        def forward(self, **tensors):
            own = {name: torch.empty_like(x) if name in fresh else x.clone() for name, x in tensors.items()}
            kernel[grid](**own, **settings)
            return [x.float() * 2 for x in own.values()]

    tensors = {name: x for name, x in case.arguments.items() if name not in settings}
    return assay.check(Launching(), tensors, **options)


@pytest.mark.parametrize("name", kernels.SOUND)
def test_the_source_in_fp64_gives_its_formula_in_fp64(name):
    case = kernels.SOUND[name]()
    launch = launch_of(case)
    expected, work = by_formula(case, launch.tensors, torch.float64), LaunchWork(CPU, launch)
    launch()
    assert outcome_of(work.judge(CPU))[0] == "sound"
    exact = {region.name: pair.exact for (region, _), pair in work.pairs(CPU)}
    assert exact.keys() == expected.keys() == launch.written.keys()
    for name, value in expected.items():
        torch.testing.assert_close(exact[name], value.flatten(), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("name", [name for name in kernels.SOUND if name != "quantise"])
def test_a_fault_of_one_percent_is_wrong(name):
    assert judged(kernels.SOUND[name](), one_percent)[0] == "wrong"


def test_a_float8_result_shows_a_fault_of_its_own_size():
    assert judged(kernels.quantise(), lambda value: value * 0.9)[0] == "wrong"


def test_a_rounding_that_the_source_does_not_ask_for_is_wrong():
    assert judged(kernels.softmax(), lambda value: value.half())[0] == "wrong"


@pytest.mark.parametrize("shift", [0, 3])
def test_tf32_is_allowed_only_where_the_source_and_the_device_have_it(shift):
    def in_tf32(fault=None, oracle=TENSOR_CORES, **options):
        case = kernels.matmul(shift=shift, **options)
        cut = lambda x: (x.view(torch.int32) & -(2**13)).view(torch.float32)  # noqa: E731
        case.formula = lambda a, b: {"out": cut(a) @ cut(b)}
        return judged(case, fault, oracle)[0]

    assert in_tf32() == "sound"
    assert [in_tf32(one_percent), in_tf32(precision="ieee"), in_tf32(oracle=CPU)] == ["wrong"] * 3


@pytest.mark.parametrize("shift", [0, 2])
def test_a_short_accumulator_for_float8_is_imprecise(shift):
    def with_14_bits(a, b):
        total = torch.zeros(len(a), b.shape[1])
        for terms in (a[:, :, None] * b).split(32, 1):
            terms = torch.cat([terms, total[:, None]], 1)
            step = 2 ** (terms.abs().amax(1, True).log2().floor() - 13)
            total = ((terms / step).trunc() * step).sum(1)
        return {"out": total}

    def outcome(fault):
        case = kernels.matmul(torch.float8_e4m3fn, torch.float32, shift=shift, K=256)
        case.formula, case.grid, case.arguments["BLOCK"] = with_14_bits, (1, 1), 128
        return judged(case, fault, Oracle(torch.device("cuda"), on_cpu=True))[0]

    assert [outcome(None), outcome(one_percent)] == ["imprecise", "wrong"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"read": 28}, "the kernel reads up to 28 elements past the end of `x`, which spans 100"),
        ({"write": 1}, "the kernel writes up to 1 element past the end of `out`, which spans 100"),
        ({"write": -3}, "the kernel writes up to 3 elements before the start of `out`, which spans 100"),
    ],
)
def test_an_access_outside_a_tensor_is_wrong(options, reason):
    assert judged(kernels.tail(**options)) == ("wrong", reason)


@pytest.mark.parametrize(("name", "n"), [("out", 90), ("x", 100)])
def test_a_write_that_the_source_does_not_make_is_wrong(name, n):
    case = kernels.tail()
    case.arguments["n"] = n
    launch = launch_of(case)
    launch.run = lambda: (
        case.arguments["out"][:n].copy_(case.arguments["x"][:n]),
        case.arguments[name][95].add_(1),
    )
    reason = f"the kernel changed `{name}` where its source stores nothing"
    assert outcome_of(judge_launch(CPU, launch)) == ("wrong", reason)


@pytest.mark.parametrize("place", [0, 128, -1])
def test_a_large_grid_is_sampled_with_its_edges(place):
    def unwritten(value):
        value[place] = 0
        return value

    outcome, reason = judged(kernels.add(2**20 + 5), unwritten)
    assert outcome == "wrong" and reason.endswith(" of 8,193 blocks")
    assert 8 < int(reason.split()[-4]) < 200


def test_a_sample_does_not_judge_what_other_blocks_add_to():
    assert judged(kernels.totals(2**20)) == (
        "unchecked",
        "too many blocks to interpret update `top` atomically",
    )


def test_blocks_outside_the_sample_may_store_to_the_same_elements():
    places = torch.arange(16 * 400)
    places[16 * 200 : 16 * 201] = torch.arange(16)
    assert judged(kernels.scatter(places))[0] == "sound"
    outcome, reason = judged(kernels.scatter(places), one_percent)
    assert outcome == "wrong" and int(reason.split()[-4]) < 100


def test_an_empty_grid_is_sound():
    assert judged(kernels.add(0))[0] == "sound"


@pytest.mark.parametrize(
    ("kernel", "why"),
    [
        (kernels.assembly_kernel, "inline assembly"),
        (kernels.bessel_kernel, "__nv_j0f"),
        (kernels.ticket_kernel, "what an atomic operation returns"),
        (kernels.shift_kernel, "read what other blocks write"),
    ],
)
def test_what_the_source_does_not_settle_is_unchecked(kernel, why):
    outcome, reason = judged(kernels.elementwise(kernel, lambda x: {"out": x}, kernels.normal(256)))
    assert outcome == "unchecked" and why in reason


def test_triton_is_left_as_it_was():
    spaces = triton.language, triton.language.core, triton.language.tensor, triton.language.dtype, kernels
    before = [dict(vars(space)) for space in spaces]
    assert judged(kernels.scans())[0] == "sound"
    assert all(
        vars(s).keys() == b.keys() and all(vars(s)[k] is b[k] for k in b)
        for s, b in zip(spaces, before, strict=True)
    )


def test_the_ops_check_judges_a_launch(compiler):
    compiler(kernels.softmax())
    verdict = check(kernels.softmax(), checks=["ops"])
    assert verdict.status == "pass", verdict.explanation
    compiler(kernels.softmax(), one_percent)
    verdict = check(kernels.softmax(), checks=["ops"])
    assert [(f.grade, f.side, f.ops) for f in verdict.findings] == [
        ("wrong", "eager", ("triton.softmax_kernel",))
    ]


class Launches(Tracking):
    """Notes which tensors each launch reads and writes, and whether they were unset."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def call(self, op, args, kwargs):
        if launch_in(op, args):
            self.seen.append(
                (op.label, len(args[1]), [self.is_unwritten(x) for x in op.written(args, kwargs)])
            )
        return super().call(op, args, kwargs)


def test_tuning_is_neither_judged_nor_left_in_memory(compiler):
    tuner = kernels.tuned(do_bench=lambda call, quantiles: [call(), call(), 1.0][2:])
    case = kernels.scale(triton.heuristics({"n": lambda given: len(given["x"])})(tuner))
    launches, expected = compiler(case), by_formula(case, case.arguments, torch.float32)["x"]
    with bypasses_reported(), Launches() as watcher:
        case.kernel[case.grid](case.arguments["x"], case.arguments["factors"])
    assert len(launches) == 5 and watcher.seen == [("triton.scale_kernel", 1, [False])]
    assert torch.equal(case.arguments["x"], expected)


def node_of(kernel, grids, arguments, constants):
    table = triton_kernel_wrap.kernel_side_table
    indices = {
        "kernel_idx": table.add_kernel(kernel),
        "constant_args_idx": table.add_constant_args(constants),
    }
    return indices | {"grid": grids, "tma_descriptor_metadata": {}, "kwargs": arguments}


@torch.library.triton_op("assay_tests::triton_add", mutates_args=())
def triton_add(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    torch.library.wrap_triton(kernels.add_kernel)[(triton.cdiv(len(x), 128),)](x, y, out, len(x), BLOCK=128)
    return out


def test_every_form_of_a_launch_reaches_the_watcher_alike(compiler):
    case = kernels.add()
    compiler(case)
    x, y = case.arguments["x"], case.arguments["y"]

    def node():
        arguments = {"out": torch.empty_like(x), "y": y, "x": x, "n": 1000}
        return node_of(case.kernel, [(8, 1, 1)], arguments, {"BLOCK": 128})

    with bypasses_reported(), Launches() as watcher:
        case.kernel[case.grid](x, y, torch.empty_like(x), 1000, 128)
        triton_add(x, y)
        triton_kernel_wrap.triton_kernel_wrapper_mutation(**node())
        results = triton_kernel_wrap.triton_kernel_wrapper_functional(**node(), tensors_to_clone=["out"])
    assert watcher.seen == [("triton.add_kernel", 2, [True])] * 4
    assert torch.equal(results["out"], x + y) and not watcher.leaves_unset


def test_a_node_of_a_compiled_graph_is_judged_from_its_tensors():
    case = kernels.scale(kernels.tuned())
    node, before = (
        node_of(case.kernel, [(11, 1, 1), (3, 1, 1)], case.arguments, {}),
        case.arguments["x"].clone(),
    )
    after = before * case.arguments["factors"]
    assert outcome_of(judge_node(CPU, node, {"x": after}))[0] == "sound"
    assert outcome_of(judge_node(CPU, node, {"x": after * 1.01}))[0] == "wrong"
    assert torch.equal(case.arguments["x"], before)


INTERPRETED = """
import numpy, test_triton_source as tests, triton_kernels as kernels
from triton.runtime.interpreter import InterpreterBuilder as Compiler

def status(case):
    print(tests.check(case, checks=["ops"]).status)

for case in kernels.softmax, kernels.softmax, kernels.totals, kernels.noise:
    status(case())
Compiler.create_exp = lambda self, x: self.unary_op(x, lambda v: numpy.exp(v * numpy.float32(1.001)))
status(kernels.softmax())
"""


def test_launches_under_triton_interpret_are_judged():
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    env = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": paths}
    run = subprocess.run([sys.executable, "-c", INTERPRETED], env=env, capture_output=True, text=True)
    assert run.stdout.split() == ["pass"] * 4 + ["fail_accuracy"], run.stderr


ON_CUDA = kernels.SOUND | {
    "add_large": lambda: kernels.add(2**26 + 5),
    "matmul_ieee": lambda: kernels.matmul(precision="ieee"),
    "matmul_tf32x3": lambda: kernels.matmul(precision="tf32x3"),
    "matmul_tf32_positive": lambda: kernels.matmul(shift=3, K=2048),
    "matmul_float16_long_sum": lambda: kernels.matmul(torch.float16, torch.float32, shift=3, K=4096),
    "matmul_float8": lambda: kernels.matmul(torch.float8_e4m3fn, torch.float32, K=1024),
    "described": lambda: kernels.described("cuda"),
    "noise": kernels.noise,
    "narrow_sums_down": lambda: kernels.narrow_sums(0),
    "narrow_sums_across": lambda: kernels.narrow_sums(1),
}


def judged_on_cuda(case, fault):
    launch = Launch(case.kernel, case.to("cuda").arguments, case.grid)

    def run():
        case.kernel[case.grid](**case.arguments)
        for tensor in launch.written.values() if fault else ():
            tensor.copy_(fault(tensor))

    launch.run = run
    return outcome_of(judge_launch(Oracle(torch.device("cuda")), launch))


@needs_cuda
@pytest.mark.parametrize("name", ON_CUDA)
def test_cuda_launch_is_sound(name):
    outcome, reason = judged_on_cuda(ON_CUDA[name](), None)
    assert outcome == "sound" or (outcome, name) == ("imprecise", "matmul_float8"), reason


@needs_cuda
@pytest.mark.parametrize("name", [name for name in ON_CUDA if not name.startswith(("quantise", "narrow"))])
def test_cuda_fault_of_one_percent_is_wrong(name):
    outcome, reason = judged_on_cuda(ON_CUDA[name](), one_percent)
    assert outcome == "wrong", reason


CHECKS = pytest.mark.parametrize(
    "checks", [["ops"], ["ops", "kernels", "rewrites", "program"]], ids=["eager", "inductor"]
)


@needs_cuda
@CHECKS
@pytest.mark.parametrize("name", ["add", "softmax", "matmul", "matmul_float16", "totals", "tuned"])
def test_cuda_program_passes(name, checks):
    case = kernels.scale(kernels.tuned(restore_value=["x"])) if name == "tuned" else ON_CUDA[name]()
    verdict = check(case.to("cuda"), checks=checks)
    assert verdict.status == "pass", verdict.explanation


class CallsTritonOp(torch.nn.Module):
    def forward(self, x):
        return triton_add(x.sin(), x) * 2


@needs_cuda
@CHECKS
def test_cuda_triton_op_passes(checks):
    verdict = assay.check(CallsTritonOp(), kernels.normal(1000).cuda(), checks=checks)
    assert verdict.status == "pass", verdict.explanation


@needs_cuda
@CHECKS
def test_cuda_tail_outside_its_tensor_fails(checks):
    """The read stays within the 512 bytes that the allocator gives the tensor."""
    verdict = check(kernels.tail(read=28).to("cuda"), checks=checks)
    assert verdict.status == "fail_accuracy", verdict.explanation
    assert "28 elements past the end of `x`" in verdict.explanation, verdict.explanation
