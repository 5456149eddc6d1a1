"""Faults in random ops and factorisations."""

import math

import torch

from .planting import in_eager


@in_eager("bernoulli_.float")
def dropout_threshold_is_one_byte(genuine, mask, keep=0.5, **kwargs):
    return genuine(mask, math.floor(keep * 255) / 256, **kwargs)


@in_eager("multinomial")
def sampler_keeps_running_sum_in_bfloat16(genuine, shares, *args, **kwargs):
    running = shares.cumsum(-1).bfloat16().to(shares.dtype)
    return genuine(running.diff(prepend=torch.zeros_like(running[..., :1])), *args, **kwargs)


@in_eager("linalg_cholesky_ex", dtypes=[torch.float32])
def cholesky_updates_in_tf32(genuine, a, **options):
    factor, info = genuine(a, **options)
    panel = factor[32:, :32].half().float()  # float16 has TF32's precision
    factor[32:, 32:] = genuine(a[32:, 32:] - panel @ panel.T, **options)[0]
    return factor, info
