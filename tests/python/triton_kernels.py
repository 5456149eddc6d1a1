"""Hand-written Triton kernels, each with a launch and with what it computes in PyTorch's ops."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor


@dataclass
class Case:
    kernel: object
    grid: object
    arguments: dict
    formula: Callable  # takes the tensors that it names, and gives what is written, by name
    fresh: tuple = ("out",)  # the arguments that need hold nothing before the launch

    def to(self, device):
        self.arguments = {k: x.to(device) if torch.is_tensor(x) else x for k, x in self.arguments.items()}
        return self


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def elementwise(kernel, formula, x, out_dtype=None, block=128, **more):
    arguments = {"x": x, "out": torch.zeros_like(x, dtype=out_dtype), "n": len(x), "BLOCK": block, **more}
    return Case(kernel, (triton.cdiv(len(x), block),), arguments, formula)


def by_rows(kernel, formula, x, **more):
    arguments = {"x": x, "out": torch.zeros_like(x), "n": x.shape[1], **more}
    return Case(kernel, (len(x),), arguments | {"BLOCK": triton.next_power_of_2(x.shape[1])}, formula)


@triton.jit
def add_kernel(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


def add(n=1000, dtype=torch.float32):
    x = normal(n, dtype=dtype)
    return elementwise(add_kernel, lambda x, y: {"out": x + y}, x, y=x.flip(0) * 3)


@triton.jit
def softmax_kernel(x, out, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0) * n, tl.arange(0, BLOCK)
    scores = tl.load(x + row + i, mask=i < n, other=-float("inf")).to(tl.float32)
    weights = tl.exp(scores - scores.max(0))
    tl.store(out + row + i, weights / tl.sum(weights, 0), mask=i < n)


def softmax(dtype=torch.float32):
    return by_rows(softmax_kernel, lambda x: {"out": x.softmax(1)}, normal(6, 300, dtype=dtype) * 4)


@triton.jit
def inverse_norm(values, n, eps):
    return libdevice.rsqrt(tl.sum(values * values, 0) / n + eps)


@triton.jit
def norm_kernel(x, weight, out, n, eps, BLOCK: tl.constexpr):
    row, i = tl.program_id(0).to(tl.int64) * n, tl.arange(0, BLOCK)
    values = tl.load(x + row + i, mask=i < n, other=0)
    wide = values.to(tl.float32)
    scaled = wide * inverse_norm(wide, n, eps)
    if x.dtype.element_ty == tl.bfloat16:  # noqa: SIM108
        scaled = scaled.to(values.dtype)
    else:
        scaled = -scaled
    tl.store(out + row + i, scaled * tl.load(weight + i, mask=i < n), mask=i < n)


def norm(out_dtype=torch.bfloat16):
    """It rounds to bfloat16 midway."""

    def formula(x, weight):
        scaled = x * (x.square().mean(1, keepdim=True) + 1e-5).rsqrt()
        return {"out": (scaled if x.dtype == torch.float64 else scaled.bfloat16()) * weight}

    case = by_rows(norm_kernel, formula, normal(8, 500, dtype=torch.bfloat16), weight=normal(500), eps=1e-5)
    case.arguments["out"] = case.arguments["out"].to(out_dtype)
    return case


@triton.jit
def matmul_kernel(a, b, out, M, N, K, PRECISION: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, K, BLOCK):
        k = start + tl.arange(0, BLOCK)
        left = tl.load(a + rows * K + k[None, :], mask=(rows < M) & (k[None, :] < K), other=0.0)
        right = tl.load(b + k[:, None] * N + columns, mask=(k[:, None] < K) & (columns < N), other=0.0)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    tl.store(out + rows * N + columns, total, mask=(rows < M) & (columns < N))


def matmul(dtype=torch.float32, out_dtype=None, precision=None, shift=0, K=200):
    a, b = (normal(100, K) + shift).to(dtype), (normal(K, 70) + shift).to(dtype)
    arguments = {"a": a, "b": b, "out": torch.zeros(100, 70, dtype=out_dtype or dtype), "M": 100, "N": 70}
    arguments |= {"K": K, "PRECISION": precision, "BLOCK": 64}
    return Case(matmul_kernel, (2, 2), arguments, lambda a, b: {"out": a @ b})


@triton.jit
def attention_kernel(q, k, v, out, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    rows, across = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, WIDTH)[None, :]
    queries = tl.load(q + rows[:, None] * WIDTH + across)
    top, total = tl.full([BLOCK], -float("inf"), tl.float32), tl.zeros([BLOCK], tl.float32)
    mixed = tl.zeros([BLOCK, WIDTH], tl.float32)
    for start in tl.range(0, (tl.program_id(0) + 1) * BLOCK, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        scores = tl.dot(queries, tl.trans(tl.load(k + columns[:, None] * WIDTH + across))) * 0.125
        scores = tl.where(rows[:, None] >= columns[None, :], scores, -1e30)
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, fading = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        values = tl.load(v + columns[:, None] * WIDTH + across)
        mixed = mixed * fading[:, None] + tl.dot(weights.to(values.dtype), values)
        top, total = new_top, total * fading + tl.sum(weights, 1)
    tl.store(out + rows[:, None] * WIDTH + across, mixed / total[:, None])


def attention():
    def formula(q, k, v):
        scores = (q @ k.T / 8).masked_fill(torch.ones(128, 128).triu(1).bool(), -torch.inf)
        weights = (scores - scores.amax(1, True)).exp()
        rounded = weights if q.dtype == torch.float64 else weights.bfloat16().float()
        return {"out": rounded @ v / weights.sum(1, True)}

    q, k, v = (x.clone() for x in normal(3, 128, 64, dtype=torch.bfloat16))
    arguments = {"q": q, "k": k, "v": v, "out": torch.zeros_like(q), "WIDTH": 64, "BLOCK": 64}
    return Case(attention_kernel, (2,), arguments, formula)


@triton.jit
def narrow_sums_kernel(x, out, AXIS: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.sum(tl.load(x + i[:, None] * BLOCK + i[None, :]), AXIS))


def narrow_sums(axis):
    """Triton adds bfloat16 in bfloat16."""
    x = normal(128, 128, dtype=torch.bfloat16) + 1
    return Case(narrow_sums_kernel, (1,), {"x": x, "out": x[0].clone(), "AXIS": axis, "BLOCK": 128}, None)


@triton.jit
def totals_kernel(x, total, top, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i, mask=i < n, other=0)
    tl.atomic_add(total + i % 4, values * values)
    tl.atomic_max(top, tl.max(values))


def totals(n=1024):
    def formula(x, total, top):
        return {"total": total + x.view(-1, 4).square().sum(0), "top": x.max().maximum(top)}

    arguments = {"x": normal(n), "total": torch.ones(4), "top": torch.zeros(1), "n": n, "BLOCK": 32}
    return Case(totals_kernel, (n // 32,), arguments, formula, fresh=())


@triton.jit
def decay(gain, value, next_gain, next_value):
    return gain * next_gain, value * next_gain + next_value


@triton.jit
def larger_magnitude(a, b):
    if tl.abs(a) > tl.abs(b):
        return a
    else:
        return b


@triton.jit
def scans_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * n + tl.arange(0, BLOCK)
    values = tl.load(x + i)
    _, smoothed = tl.associative_scan((tl.full([BLOCK], 0.5, tl.float32), values), 0, decay)
    extras = tl.reduce(values, 0, larger_magnitude) + tl.argmax(values, 0) + tl.sort(values)
    tl.store(out + i, smoothed + tl.cumsum(values, 0, reverse=True) + extras)


def scans():
    def formula(x):
        lags = torch.arange(16)[None, :] - torch.arange(16)[:, None]
        smoothed = x @ (0.5 ** lags.to(x.dtype)).triu()
        extras = x.gather(1, x.abs().argmax(1, True)) + x.argmax(1, True) + x.sort(1).values
        return {"out": smoothed + x.flip(1).cumsum(1).flip(1) + extras}

    return by_rows(scans_kernel, formula, normal(2, 16))


@triton.jit
def functions_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + i, mask=i < n)
    waves = tl.sin(v) * tl.cos(3 * v) + libdevice.tanh(v) * tl.erf(v) + libdevice.log1p(v * v)
    tl.store(out + i, waves + tl.sigmoid(v) / tl.sqrt(1 + libdevice.pow(tl.abs(v), 1.5)), mask=i < n)


def functions():
    def formula(x):
        waves = x.sin() * (3 * x).cos() + x.tanh() * x.erf() + (x * x).log1p()
        return {"out": waves + x.sigmoid() / (1 + x.abs() ** 1.5).sqrt()}

    return elementwise(functions_kernel, formula, normal(500))


@triton.jit
def integers_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    bits = tl.load(x + i, mask=i < n and n > 0).to(tl.uint16, bitcast=True)
    total = (bits >> 7).to(tl.int32) + (bits.to(tl.int16, bitcast=True) >> 15) + (bits > 40000)
    for k in range(-3, 0):
        total += (k // 2).to(tl.int32)
    tl.store(out + i, total, mask=i < n)


def integers():
    """Unsigned numbers, bit casts, and a division that rounds towards zero as Python's does not."""

    def formula(x):
        bits = x.bfloat16().view(torch.int16).int() & 0xFFFF
        return {"out": (bits >> 7) - (bits >> 15) + (bits > 40000) - 2}

    return elementwise(integers_kernel, formula, normal(300, dtype=torch.bfloat16), torch.int32)


@triton.jit
def quantise_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, (tl.load(x + i, mask=i < n) * 200).to(out.dtype.element_ty), mask=i < n)


def quantise():
    formula = lambda x: {"out": (x * 200).clamp(-448, 448)}  # noqa: E731
    return elementwise(quantise_kernel, formula, normal(2000), torch.float8_e4m3fn)


@triton.jit
def transpose_kernel(x, out, M, N, BLOCK: tl.constexpr):
    row, column = tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK
    source = tl.make_block_ptr(x, (M, N), (N, 1), (row, 0), (BLOCK, BLOCK), (1, 0))
    tile = tl.load(tl.advance(source, (0, column)), boundary_check=(0, 1), padding_option="nan")
    target = tl.make_block_ptr(out, (N, M), (M, 1), (column, row), (BLOCK, BLOCK), (1, 0))
    tl.store(target, tile.T, boundary_check=(0, 1))


def transpose():
    x = normal(40, 24, dtype=torch.bfloat16)
    arguments = {"x": x, "out": x.new_zeros(24, 40), "M": 40, "N": 24, "BLOCK": 16}
    return Case(transpose_kernel, (3, 2), arguments, lambda x: {"out": x.T})


@triton.jit
def described_kernel(x, out):
    place = [tl.program_id(0) * 16, 0]
    out.store(place, x.load(place) * 3)


def described(device="cpu"):
    x, out = normal(40, 32).to(device), torch.zeros(40, 32, device=device)
    arguments = {name: TensorDescriptor.from_tensor(t, [16, 32]) for name, t in {"x": x, "out": out}.items()}
    return Case(described_kernel, (3,), arguments, lambda x: {"out": x * 3}, fresh=())


@triton.jit
def put(target, values, mask):
    tl.store(target, values, mask=mask)


@triton.jit
def scale_kernel(x, factors, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    place = x + i
    put(place, tl.load(place, mask=i < n) * tl.load(factors + i, mask=i < n), i < n)


def scale(kernel=scale_kernel):
    """In place."""
    arguments = {"x": normal(700), "factors": normal(700) + 2, "n": 700}
    arguments |= {"BLOCK": 128} if kernel is scale_kernel else {}
    formula = lambda x, factors: {"x": x * factors}  # noqa: E731
    return Case(kernel, lambda meta: (triton.cdiv(700, meta["BLOCK"]),), arguments, formula, fresh=())


def tuned(**options):
    configs = [triton.Config({"BLOCK": block}) for block in (64, 256)]
    return triton.autotune(configs, key=["n"], **options)(scale_kernel)


@triton.jit
def scatter_kernel(x, places, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + tl.load(places + i), tl.load(x + i))


def scatter(places):
    def formula(x, places, out):
        out = out.clone()
        out.numpy()[places.numpy()] = x.numpy()  # the last of several wins
        return {"out": out}

    return elementwise(scatter_kernel, formula, normal(len(places)), block=16, places=places)


@triton.jit
def noise_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    kept = tl.where(tl.rand(7, i) > 0.25, tl.load(x + i, mask=i < n), 0)
    tl.store(out + i, kept + tl.randn(11, i), mask=i < n)


def noise():
    return elementwise(noise_kernel, None, normal(256))


@triton.jit
def tail_kernel(x, out, n, READ: tl.constexpr, WRITE: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i + min(WRITE, 0), tl.load(x + i, mask=i < n + READ), mask=i < n + WRITE)


def tail(read=0, write=0):
    """Its masks are that many elements too long. A negative `write` starts early."""
    return elementwise(tail_kernel, lambda x: {"out": x}, normal(100), READ=read, WRITE=write)


@triton.jit
def assembly_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    copy = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [tl.load(x + i)], tl.float32, True, 1)
    tl.store(out + i, copy)


@triton.jit
def bessel_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, libdevice.j0(tl.load(x + i)))


@triton.jit
def ticket_kernel(x, out, n, BLOCK: tl.constexpr):
    tl.store(out + 1 + tl.atomic_add(out, 1.0).to(tl.int32), tl.load(x + tl.program_id(0)))


@triton.jit
def shift_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(out + (i + BLOCK) % n) + tl.load(x + i))


SOUND = {
    "add": add,
    "add_bfloat16": partial(add, dtype=torch.bfloat16),
    "softmax": softmax,
    "softmax_float16": partial(softmax, torch.float16),
    "norm": norm,
    "norm_into_float32": partial(norm, torch.float32),
    "matmul": matmul,
    "matmul_float16": partial(matmul, torch.float16),
    "attention": attention,
    "totals": totals,
    "scans": scans,
    "functions": functions,
    "integers": integers,
    "quantise": quantise,
    "transpose": transpose,
    "described": described,
    "scale": scale,
}
