"""Times the native float64 convolution beside PyTorch's, on layers of common image models.

python benchmarks/convolution.py [--channels-last]
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from timing import best_seconds

from assay.audit import native_convolution as native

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


def columns(ours: Callable[..., object], theirs: Callable[..., object], args: tuple[Any, ...]) -> str:
    native_time, torch_time = (best_seconds(partial(op, *args), repeats=3) for op in (ours, theirs))
    return f"{torch_time * 1e3:11.1f}{native_time * 1e3:9.1f}{torch_time / native_time:7.1f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    layout = torch.channels_last if arguments.channels_last else torch.contiguous_format

    print(f"{'milliseconds':24}{'forward':>11}{'native':>9}{'':8}{'backward':>11}{'native':>9}{'':8}  used")
    for name, (channels, groups, size, kernel, stride) in LAYERS.items():
        images = torch.randn(arguments.batch_size, channels, size, size).to(
            torch.float64, memory_format=layout
        )
        weight = torch.randn(channels, channels // groups, kernel, kernel, dtype=torch.float64)
        settings = ([stride] * 2, [kernel // 2] * 2, [1, 1], False, [0, 0], groups)
        forward = (images, weight, None, *settings)
        backward = (torch.ops.aten.convolution(*forward), *forward, [True, True, False])
        print(
            f"{name:24}{columns(native.convolution, torch.ops.aten.convolution, forward)}"
            f"{columns(native.convolution_backward, torch.ops.aten.convolution_backward, backward)}"
            f"  {'yes' if native.is_faster(forward) else 'no'}"
        )


if __name__ == "__main__":
    main()
