"""Trains a GPT, and prints its time and peak memory after the first step. Run it plainly, then audited:

python benchmarks/exec_overhead.py -d cuda
assay exec -- python benchmarks/exec_overhead.py -d cuda
"""

import argparse
import time

import torch
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4).unbind()
        x = x + self.mix(
            functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        )
        return x + self.mlp(x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-d", "--device", default="cpu")
    parser.add_argument("--compile", metavar="MODE", help="such as default or reduce-overhead")
    sizes = {"steps": 1000, "layers": 12, "width": 768, "batch": 16, "tokens": 512, "vocabulary": 8192}
    for name, size in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=size)
    options = parser.parse_args()
    device, width, on_gpu = options.device, options.width, options.device == "cuda"

    torch.manual_seed(0)
    blocks = (Block(width) for _ in range(options.layers))
    model = nn.Sequential(
        nn.Embedding(options.vocabulary, width),
        *blocks,
        nn.LayerNorm(width),
        nn.Linear(width, options.vocabulary),
    ).to(device)
    forward = torch.compile(model, mode=options.compile) if options.compile else model
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)

    def train(steps: int) -> str:
        start, processor = time.perf_counter(), time.process_time()
        for _ in range(steps):
            tokens = torch.randint(options.vocabulary, (options.batch, options.tokens), device=device)
            with torch.autocast(device, torch.bfloat16, enabled=on_gpu):
                loss = functional.cross_entropy(forward(tokens).flatten(0, 1), tokens.roll(1, 1).flatten())
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        text = f"loss {loss.item()!r}, "
        text += f"{time.perf_counter() - start:.1f} s, {time.process_time() - processor:.1f} CPU s"
        if on_gpu:
            text += f", peak {torch.cuda.max_memory_allocated() / 2**30:.2f} GiB"
            torch.cuda.reset_peak_memory_stats()
        return text

    print(f"first step: {train(1)}", flush=True)
    print(f"{options.steps} more: {train(options.steps)}")


if __name__ == "__main__":
    main()
