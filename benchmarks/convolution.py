"""Times the native float64 convolution beside PyTorch's, on layers of common image models.

THP_MEM_ALLOC_ENABLE=1 python benchmarks/convolution.py [--channels-last] [--held-out]

The variable gives large tensors huge pages, as in Assay's workers. Two limits bound the ratios: the forward
pass cannot be much faster than a copy of its input, and the GFLOP/s cannot pass the processor's peak.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from timing import best_seconds

from assay.semantics import native_convolution as native

aten = torch.ops.aten

# Channels, groups, image size, kernel size and stride.
LAYERS = {
    "ConvNeXt, first stage": (96, 96, 56, 7, 1),
    "ConvNeXt, third stage": (384, 384, 14, 7, 1),
    "ConvNeXt, last stage": (768, 768, 7, 7, 1),
    "MobileNetV2, first": (32, 32, 112, 3, 1),
    "MobileNetV2, strided": (144, 144, 56, 3, 2),
    "MobileNetV2, last": (960, 960, 7, 3, 1),
    "ResNeXt, groups of 4": (128, 32, 56, 3, 1),
    "RegNet, groups of 8": (152, 19, 14, 3, 1),
    "ResNeXt, groups of 16": (512, 32, 14, 3, 1),
    "ResNeXt, groups of 32": (1024, 32, 7, 3, 1),
    "NFNet, groups of 64": (384, 6, 14, 3, 1),
    "NFNet, groups of 128": (768, 6, 12, 3, 1),
    "ResNet, one group": (64, 1, 56, 3, 1),
    "ResNet, one group, 1x1": (256, 1, 14, 1, 1),
}

# The kernel was not tuned to these.
HELD_OUT_LAYERS = {
    "EfficientNet, 5x5": (240, 240, 28, 5, 1),
    "EfficientNet, strided": (672, 672, 14, 5, 2),
    "MobileNetV3, 72 channels": (72, 72, 56, 3, 1),
    "ShuffleNet, 58 channels": (58, 58, 28, 3, 1),
    "Xception, 19 pixels": (728, 728, 19, 3, 1),
    "MixNet, 9x9": (156, 156, 14, 9, 1),
    "RepLKNet, 31x31": (64, 64, 28, 31, 1),
    "Groups of 2": (128, 64, 28, 3, 1),
    "Groups of 6": (96, 16, 28, 3, 1),
    "RegNet, 8, strided": (104, 13, 28, 3, 2),
    "RegNet, groups of 24": (216, 9, 14, 3, 1),
}


def columns(
    ours: Callable[..., object], theirs: Callable[..., object], args: tuple[Any, ...], operations: int
) -> str:
    native_time, torch_time = (best_seconds(partial(op, *args), repeats=3) for op in (ours, theirs))
    rate = operations / native_time / 1e9
    return f"{torch_time * 1e3:11.1f}{native_time * 1e3:8.2f}{torch_time / native_time:7.1f}x{rate:9.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    layout = torch.channels_last if arguments.channels_last else torch.contiguous_format

    headings = "".join(f"{name:>11}{'native':>8}{'GFLOP/s':>17}" for name in ("forward", "backward"))
    print(f"{'milliseconds':24}{headings}{'copy':>8}  used")
    layers = HELD_OUT_LAYERS if arguments.held_out else LAYERS
    for name, (channels, groups, size, kernel, stride) in layers.items():
        images = torch.randn(arguments.batch_size, channels, size, size).to(
            torch.float64, memory_format=layout
        )
        weight = torch.randn(channels, channels // groups, kernel, kernel, dtype=torch.float64)
        settings = ([stride] * 2, [kernel // 2] * 2, [1, 1], False, [0, 0], groups)
        forward = (images, weight, None, *settings)
        output = aten.convolution(*forward)
        backward = (output, *forward, [True, True, False])
        operations = 2 * output.numel() * weight[0].numel()
        print(
            f"{name:24}{columns(native.convolution, aten.convolution, forward, operations)}"
            f"{columns(native.convolution_backward, aten.convolution_backward, backward, 2 * operations)}"
            f"{best_seconds(images.clone) * 1e3:8.2f}"
            f"  {'yes' if native.is_faster(forward) else 'no'}"
        )


if __name__ == "__main__":
    main()
