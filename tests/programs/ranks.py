"""Two gloo ranks. Its all_reduce drops rank 1 from tensors of 7 elements, and is otherwise right."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import _functional_collectives as functional
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import init_device_mesh, parallel

import assay

genuine = torch.library.get_kernel("c10d::allreduce_", "CPU")
library = torch.library.Library("c10d", "IMPL")


def dropping(keys, tensors, *args):
    if tensors[0].numel() == 7 and dist.get_rank() == 1:
        tensors[0].zero_()
    return genuine.call_boxed(keys, tensors, *args)


def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 8))


def train(module, seed):
    torch.manual_seed(seed)
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    for _ in range(3):
        module(torch.rand(4, 16)).square().mean().backward()
        optimizer.step()


def reducing(x):
    dist.all_reduce(x)
    return x


def main(rank):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=f"file://{sys.argv[1]}", rank=rank, world_size=2)
    mesh, plan = (
        init_device_mesh("cpu", (2,)),
        {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()},
    )
    wrapped = nn.parallel.DistributedDataParallel(model())
    for refused in wrapped, reducing:
        try:
            assay.check(refused, torch.rand(4, 16))
        except ValueError as error:
            os.write(1, f"{error}\n".encode())
    train(wrapped, rank)
    train(fully_shard(model(), mesh=mesh), rank)
    train(parallel.parallelize_module(model(), mesh, plan), 0)
    torch.manual_seed(rank)
    for dtype in torch.bfloat16, torch.int64:
        x = (torch.rand(4, 6) * 99).to(dtype)
        largest = x.clone()
        work = dist.all_reduce(largest, dist.ReduceOp.MAX, async_op=True)
        dist.reduce(x.clone(), 0)
        work.wait()
        largest.zero_()
        dist.all_gather([torch.empty_like(x), torch.empty_like(x)], x)
        dist.gather(x, [torch.empty_like(x), torch.empty_like(x)] if rank else None, 1)
        dist.scatter(torch.empty_like(x), None if rank else [x, x * 2], 0)
        dist.all_to_all_single(torch.empty_like(x), x)
        dist.recv(torch.empty_like(x), 0) if rank else dist.send(x, 1)
        functional.all_reduce(x, "sum", dist.group.WORLD).sum()
    library.impl("allreduce_", dropping, "CPU", with_keyset=True)
    dist.all_reduce(torch.rand(7))
    dist.destroy_process_group()


torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
