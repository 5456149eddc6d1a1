#include "core/semantics/axis_rules.h"

namespace assay::semantics {

const std::vector<AxisRule>& axis_rules() {
  using enum Family;
  using enum Merge;
  const auto batched = [](std::string_view ops, int last_axes) {
    return AxisRule{.ops = ops, .family = kBatched, .last_axes = last_axes};
  };
  const auto reducing = [](std::string_view ops, Merge merge) {
    return AxisRule{.ops = ops, .family = kAlong, .merges = {merge}};
  };
  static const std::vector<AxisRule> kRules{
      {.ops = "_to_copy convert_element_type copy alias detach expand full zeros ones fill zero zeros_like "
              "ones_like full_like floor_divide rsub complex polar fma native_dropout hardswish "
              "hardswish_backward hardsigmoid_backward hardtanh_backward leaky_relu_backward elu_backward "
              "softplus_backward mish_backward softshrink_backward hardshrink_backward _prelu_kernel",
       .family = kBroadcast},
      {.ops = "view _unsafe_view reshape view_copy", .family = kReshape},
      {.ops = "permute transpose t permute_copy transpose_copy t_copy", .family = kPermute},

      reducing("sum nansum count_nonzero", kSum),
      reducing("mean", kMean),
      reducing("amax max any", kLargest),
      reducing("amin min all", kSmallest),
      {.ops = "prod argmax argmin aminmax var std var_mean std_mean logsumexp linalg_vector_norm median "
              "nanmedian mode kthvalue sort topk cumsum cumprod cummax cummin logcumsumexp _softmax "
              "_safe_softmax _log_softmax _softmax_backward_data _log_softmax_backward_data "
              "prepare_softmax_online glu glu_backward cat stack split split_with_sizes "
              "split_with_sizes_copy unbind flip rev roll slice slice_backward slice_scatter select "
              "select_backward select_scatter narrow_copy squeeze squeeze_copy unsqueeze unsqueeze_copy "
              "scatter scatter_add scatter_reduce linalg_cross",
       .family = kAlong},
      {.ops = "gather", .family = kAlong, .picks = "index"},
      {.ops = "index_select", .family = kAlong, .whole = "index", .picks = "index"},
      {.ops = "index_add index_copy index_fill index_reduce", .family = kAlong, .whole = "index"},
      {.ops = "index _unsafe_index index_put _index_put_impl _unsafe_index_put",
       .family = kIndexed,
       .whole = "indices"},
      {.ops = "embedding", .ways = {{{{"indices", 0}}, {0}}, {{{"weight", 1}}, {-1}}}},
      {.ops = "embedding_dense_backward", .ways = {{{{"grad_output", -1}}, {1}}}},
      {.ops = "bucketize", .family = kBroadcast, .whole = "boundaries"},
      {.ops = "nll_loss_backward", .ways = {{{{"grad_output", -1}, {"self", 0}, {"target", 0}}, {0}}}},

      batched("constant_pad_nd", 0),
      batched("reflection_pad1d replication_pad1d upsample_linear1d upsample_nearest1d "
              "_upsample_nearest_exact1d",
              1),
      batched("tril triu bmm avg_pool2d _adaptive_avg_pool2d max_pool2d_with_indices adaptive_max_pool2d "
              "_low_memory_max_pool_with_offsets reflection_pad2d replication_pad2d upsample_bilinear2d "
              "upsample_bicubic2d upsample_nearest2d _upsample_nearest_exact2d _upsample_bilinear2d_aa "
              "_upsample_bicubic2d_aa max_unpool2d col2im",
              2),
      batched("avg_pool3d _adaptive_avg_pool3d max_pool3d_with_indices adaptive_max_pool3d reflection_pad3d "
              "replication_pad3d upsample_trilinear3d upsample_nearest3d _upsample_nearest_exact3d "
              "max_unpool3d pixel_shuffle pixel_unshuffle im2col grid_sampler_2d",
              3),
      batched("grid_sampler_3d", 4),

      {.ops = "native_layer_norm _fused_rms_norm", .family = kBatched, .whole = "weight bias"},
      {.ops = "native_layer_norm_backward _fused_rms_norm_backward",
       .family = kBatched,
       .whole = "weight bias",
       .merges = {kNone, kSum, kSum}},
      {.ops = "native_group_norm", .ways = {{{{"input", 0}}, {0, 0, 0}}}},
      {.ops = "native_group_norm_backward",
       .merges = {kNone, kSum, kSum},
       .ways = {{{{"grad_out", 0}, {"input", 0}, {"mean", 0}, {"rstd", 0}}, {0}}}},
      {.ops = "native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
              "cudnn_batch_norm miopen_batch_norm",
       .ways = {{{{"input", 1}, {"weight", 0}, {"bias", 0}, {"running_mean", 0}, {"running_var", 0}},
                 {1, 0, 0}}}},
      {.ops = "native_batch_norm_backward cudnn_batch_norm_backward miopen_batch_norm_backward",
       .ways = {{{{"grad_out", 1},
                  {"grad_output", 1},
                  {"input", 1},
                  {"weight", 0},
                  {"running_mean", 0},
                  {"running_var", 0},
                  {"save_mean", 0},
                  {"save_invstd", 0},
                  {"save_var", 0}},
                 {1, 0, 0}}}},

      {.ops = "mm", .ways = {{{{"self", 0}}, {0}}, {{{"mat2", 1}}, {1}}}},
      {.ops = "mm", .merges = {kSum}, .ways = {{{{"self", 1}, {"mat2", 0}}, {}}}},
      {.ops = "addmm _addmm_activation",
       .ways = {{{{"self", -2}, {"mat1", 0}}, {0}}, {{{"self", -1}, {"mat2", 1}}, {1}}}},
      {.ops = "baddbmm", .ways = {{{{"self", -3}, {"batch1", 0}, {"batch2", 0}}, {0}}}},
      {.ops = "bmm", .ways = {{{{"self", 1}}, {1}}, {{{"mat2", 2}}, {2}}}},
      {.ops = "mv", .ways = {{{{"self", 0}}, {0}}}},
      {.ops = "addmv", .ways = {{{{"self", -1}, {"mat", 0}}, {0}}}},
      {.ops = "dot", .merges = {kSum}, .ways = {{{{"self", 0}, {"tensor", 0}}, {}}}},
      {.ops = "convolution", .ways = {{{{"input", 0}}, {0}}}},
      {.ops = "convolution_backward",
       .merges = {kNone, kSum, kSum},
       .ways = {{{{"grad_output", 0}, {"input", 0}}, {0}}}},
      {.ops = "_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention "
              "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention",
       .ways = {{{{"query", 0}, {"key", 0}, {"value", 0}, {"attn_mask", -4}, {"attn_bias", -4}}, {0, 0}}}},
  };
  return kRules;
}

}  // namespace assay::semantics
