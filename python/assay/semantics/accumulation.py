"""A matrix product as a lane adds it up: exactly, or losing what a short accumulator would."""

import math

import torch

from assay._native import Lane

_STAGES = 16  # at which the size of a long sum is looked at
_SHORTEST_STAGE = 128


def accumulated(
    left: torch.Tensor,
    right: torch.Tensor,
    lane: Lane,
    is_fast: bool,
    earlier: torch.Tensor | None = None,
    draw: int = 0,
) -> torch.Tensor:
    """Each term loses up to one step of the accumulator, towards zero.

    Those losses cancel where signs are mixed and pile up where they are not, so noise cannot stand for them.
    A loop of products gives what the accumulator holds from `earlier` ones, and a new `draw` each time.
    """
    terms = left.shape[1]
    accumulator = lane.accumulator(terms, is_fast)
    if accumulator is None or not terms:
        return left @ right
    total, held, variance = left.new_zeros(3, len(left), right.shape[1])
    stage = min(accumulator.run, max(_SHORTEST_STAGE, math.ceil(accumulator.run / _STAGES)))
    for start in range(0, terms, stage):
        a, b = left[:, start : start + stage], right[start : start + stage]
        if start % accumulator.run == 0:
            held = earlier.clone() if earlier is not None and not start else torch.zeros_like(held)
        added, squares = a @ b, a.square() @ b.square()
        # The sum's mean size over the stage: where it is halfway, and how far it wanders.
        step = ((held + added / 2).square() + squares / 4).sqrt() * accumulator.step
        # A term that is smaller than a step loses only itself.
        step = torch.minimum(step, 2 * (squares / len(b)).sqrt())
        added -= step / 2 * (a.sign() @ b.sign())
        variance += step.square() * (len(b) / 12)
        held += added
        total += added
    generator = torch.Generator(left.device).manual_seed((lane.tie_seed + (draw << 32)) % 2**63)
    return torch.addcmul(total, variance.sqrt(), torch.empty_like(total).normal_(generator=generator))
