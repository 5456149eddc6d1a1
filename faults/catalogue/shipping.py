"""Faults that only loop bodies, freezing or a C++ wrapper show."""

import math

import torch
from torch._inductor import graph, lowering
from torch._inductor.virtualized import V

from .planting import in_function, in_lowering

aten = torch.ops.aten


@in_lowering(aten.exp.default)
def loop_body_exp_has_short_constant(genuine, x):
    # exp(x) as exp2(1.44 x), where log2(e) is 1.4427.
    in_body = isinstance(V.graph, graph.SubgraphLowering)
    return genuine(lowering.mul(x, 1.44 * math.log(2))) if in_body else None


@in_function("torch._inductor.constant_folding.ConstantFolder.call_function")
def freezing_multiplies_in_bfloat16(genuine, folder, op, args, kwargs):
    y = genuine(folder, op, args, kwargs)
    is_product = op is aten.mul.Tensor and torch.is_tensor(y) and y.dtype == torch.float32
    return y.bfloat16().float() if is_product else y


@in_function("torch._inductor.codegen.cpp_wrapper_cpu.CppWrapperCpu.val_to_arg_str")
def cpp_wrapper_drops_optional_floats(genuine, wrapper, value, kind=None):
    is_dropped = isinstance(value, float) and isinstance(kind, torch.OptionalType)
    return genuine(wrapper, None if is_dropped else value, kind)
