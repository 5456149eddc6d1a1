"""Peak host memory of the audit beside a plain float64 step, each in a process of its own.

python benchmarks/memory.py resnet18 --batch-size 32
"""

import argparse
import multiprocessing
import resource

import timm
import torch

import assay.api

VARIANTS = {
    "float64 step": [],
    "ops, kernels": ["ops", "kernels"],
    "all checks": ["ops", "kernels", "rewrites", "program"],
}


def peak_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def growth(name: str, batch_size: int, mode: assay.api.Mode, checks: list[assay.api.Check]) -> float:
    before = peak_mebibytes()
    model = timm.create_model(name).train(mode == "training")
    images = torch.randn(batch_size, *model.pretrained_cfg["input_size"])
    if checks:
        assert assay.check(model, images, mode=mode, checks=checks)
    elif mode == "training":
        model.double()(images.double()).sum().backward()
    else:
        with torch.no_grad():
            model.double()(images.double())
    return peak_mebibytes() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a timm name")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--mode", choices=["inference", "training"], default="training")
    options = parser.parse_args()
    peaks = []
    for label, checks in VARIANTS.items():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            peaks.append(pool.apply(growth, (options.model, options.batch_size, options.mode, checks)))
        print(f"{label:14} {peaks[-1]:7.0f} MiB {peaks[-1] / peaks[0]:5.2f}x", flush=True)


if __name__ == "__main__":
    main()
