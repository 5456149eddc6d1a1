"""The private names of PyTorch that no audit can do without. Hooks are checked where they are installed."""

import pkgutil
from collections.abc import Iterable

FOR_WATCHING = (
    "torch._C._DisableAutocast",
    "torch._C._ForceDispatchKeyGuard",
    "torch._C._autograd._get_sequence_nr",
    "torch._C._current_autograd_node",
    "torch._C._dispatch_has_kernel",
    "torch._C._dispatch_has_kernel_for_dispatch_key",
    "torch._C._dispatch_keys",
    "torch._C._dispatch_keyset_full_after",
    "torch._C._dispatch_tls_local_exclude_set",
    "torch._C._dispatch_tls_local_include_set",
    "torch._C._get_dispatch_mode",
    "torch._C._jit_resolve_packet",
    "torch._decomp.decomposition_table",
    "torch._disable_dynamo",
    "torch._dynamo.eval_frame.DynamoStance",
    "torch._dynamo.eval_frame._stance",
    "torch._higher_order_ops.utils._set_compilation_env",
    "torch._ops.HigherOrderOperator",
    "torch.ops.aten.linear.default._op_dk",
    "torch.Tensor._is_zerotensor",
    "torch.autograd.forward_ad._current_level",
    "torch.autograd.function._SingleLevelFunction",
    "torch.backends.__allow_nonbracketed_mutation",
    "torch.utils._python_dispatch._disable_current_modes",
    "torch.utils._python_dispatch._get_current_dispatch_mode_stack",
    "torch.utils._python_dispatch._get_current_dispatch_mode",
    "torch.utils._pytree.tree_leaves",
)
FOR_RESIDING = (
    *(name for name in FOR_WATCHING if not name.startswith(("torch._dynamo", "torch._higher_order_ops"))),
    "threading.Thread._bootstrap_inner",
    "torch._C._autograd._top_saved_tensors_default_hooks",
    "torch._C._pop_torch_dispatch_stack",
    "torch._C._push_on_torch_dispatch_stack",
)
FOR_COMPILING = (
    "torch._TorchCompileInductorWrapper",
    "torch._dynamo.config.recompile_limit",
    "torch._dynamo.lookup_backend",
    "torch._dynamo.maybe_mark_dynamic",
    "torch._dynamo.pgo._CODE_STATE",
    "torch._dynamo.reset_code_caches",
    "torch._dynamo.utils.counters",
    "torch._functorch.config.enable_autograd_cache",
    "torch._inductor.config.fallback_random",
    "torch._inductor.config.fx_graph_cache",
    "torch._inductor.metrics.generated_kernel_count",
)


def missing_among(names: Iterable[str]) -> list[str]:
    def exists(name: str) -> bool:
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            return False
        return True

    return [name for name in names if not exists(name)]
