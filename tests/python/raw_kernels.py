"""The native kernels as functions of PyTorch tensors, and tensors to try them on."""

import json

import torch
from torch.utils.dlpack import to_dlpack

from assay import _native

FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16, *FLOAT8]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool]
SUMS = ["judged", "skipped", "mismatches", "nonzero", "squares", "worst", "outliers", "gain", "offset"]
SPECIALS = [0.0, -0.0, torch.inf, -torch.inf, torch.nan, 1.0, -1e-7, 65519.0, 65520.0, -3.4e38, 1e-42, 1e200]

# Each keeps the values of a 4-D tensor and changes where they lie.
LAYOUTS = {
    "contiguous": lambda t: t.clone(memory_format=torch.contiguous_format),
    "channels_last": lambda t: t.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2),
    "every_other": lambda t: torch.stack([t, t], dim=-1)[..., 1],
    "cropped": lambda t: torch.cat([t[..., :1], t], dim=-1)[..., 1:],
}


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


def queue(tensor):
    stream = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else 0
    return stream, torch.get_num_threads()


def capsule(tensor):
    return None if tensor is None else to_dlpack(tensor)


def widen(source, target):
    _native.widen(capsule(source), capsule(target), *queue(target))
    return target


def perturb(source, target, dtype, **noise):
    noise = _native.kernels.Noise(name_of(dtype), **noise)
    _native.kernels.perturb(capsule(source), capsule(target), noise, *queue(target))
    return target


def widen_spread(lane, exact, weight, spread):
    _native.kernels.widen_spread(capsule(lane), capsule(exact), weight, capsule(spread), *queue(spread))
    return spread


def score_into(sums, observed, exact, spread, **envelope):
    envelope = _native.kernels.Envelope(name_of(observed.dtype), **envelope)
    tensors = (capsule(t) for t in (observed, exact, spread))
    _native.kernels.score(*tensors, envelope, capsule(sums), *queue(exact))
    return sums


def score(observed, exact, spread, **envelope):
    sums = torch.zeros(len(SUMS), dtype=torch.float64, device=exact.device)
    return dict(zip(SUMS, score_into(sums, observed, exact, spread, **envelope).tolist(), strict=True))


def upstream_status(eager, compiled, fp64, folded_convolution=False, **rule):
    names = [f"output{i}" for i in range(len(eager))]
    lists = ([capsule(t) for t in tensors] for tensors in (eager, compiled, fp64))
    rule = _native.CaseRequest.from_json(
        json.dumps({"settings": {"upstream_rule": rule}})
    ).settings.upstream_rule
    return _native.upstream_status(names, *lists, rule, True, folded_convolution, *queue(eager[0]))


def normal(shape, seed, specials=False):
    generator = torch.Generator().manual_seed(seed)
    values = torch.randn(shape, dtype=torch.float64, generator=generator)
    if specials:
        picks = torch.randint(len(SPECIALS) * 20, shape, generator=generator)
        for i, special in enumerate(SPECIALS):
            values[picks == i] = special
    return values


def every_value(dtype):
    """Every bit pattern of a float of 8 or 16 bits."""
    bits = torch.arange(256**dtype.itemsize)
    return bits.to(torch.uint8 if dtype.itemsize == 1 else torch.int16).view(dtype)


def assert_same_values(got, expected, rtol=0.0):
    torch.testing.assert_close(
        got.cpu(), expected.cpu(), rtol=rtol, atol=0, equal_nan=True, check_stride=False
    )
