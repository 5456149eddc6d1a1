// The table itself. op_table.h says what each field means.
#include "core/semantics/rows.h"

namespace assay::semantics {

std::span<const Entry> entries() {
  using enum Kind;
  using enum Role;
  using enum Terms;
  constexpr std::string_view kAnyValid = "has more than one right answer";
  static const std::vector<Entry> kEntries{
      // Memory and bookkeeping.
      {"_unsafe_view unsafe_split unsafe_split_with_sizes unsafe_chunk record_stream profiler.* "
       "_efficientzerotensor inductor._reinterpret_tensor",
       {.role = kView}},
      {"view", {.reference = "view"}},
      {"as_strided as_strided_copy", {.addresses_storage = true}},
      {"lift_fresh", {.makes_constant = true}},
      {"empty empty_strided empty_permuted", {.role = kAllocates, .leaves_unset = true}},
      {"empty_like new_empty new_empty_strided",
       {.role = kAllocates, .reads_only_shape = true, .leaves_unset = true}},
      {"sym_size sym_stride sym_numel sym_storage_offset", {.role = kMeasures}},
      {"_local_scalar_dense", {.kind = kMove, .role = kReadsValue, .second_opinion = "numpy"}},
      {"_assert_tensor_metadata", {.reference = "nothing"}},
      {"higher_order.control_deps", {.role = kOrders}},
      {"higher_order.run_and_save_rng_state higher_order.run_with_rng_state "
       "higher_order.graphsafe_run_with_rng_state",
       {.role = kWrapsDraw}},

      // Moves and selections.
      {"clone contiguous", {.kind = kMove, .copies = true, .second_opinion = "numpy"}},
      {"cat stack _unsafe_index masked_select slice_backward "
       "select_backward roll repeat flip prims.rev tril triu im2col pixel_shuffle pixel_unshuffle "
       "channel_shuffle reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d "
       "replication_pad2d replication_pad3d lift_fresh_copy cummax cummin max_pool2d_with_indices "
       "max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d "
       "prims._low_memory_max_pool_with_offsets _unsafe_masked_index prims.inductor_force_stride_order "
       "zeros nonzero searchsorted bucketize isnan isinf signbit sgn",
       {.kind = kMove, .keeps_whole = true}},
      {"constant_pad_nd", {.kind = kMove, .stores_number = true, .keeps_whole = true}},
      {"index index_select gather take", {.kind = kMove, .keeps_whole = true, .takes_any_indices = true}},
      {"embedding",
       {.kind = kMove, .keeps_whole = true, .takes_any_indices = true, .differentiates = "embedding"}},
      {"slice_scatter select_scatter diagonal_scatter masked_scatter zero",
       {.kind = kMove, .keeps_whole = true, .overwrites_first = true}},
      {"scatter index_copy",
       {.kind = kMove,
        .stores_number = true,
        .keeps_whole = true,
        .overwrites_first = true,
        .differentiates = "every_write"}},
      {"_to_dense _to_sparse _to_sparse_csr _to_sparse_csc _to_sparse_bsr _to_sparse_bsc _coalesce",
       {.copies = true}},
      {"as_strided_scatter",
       {.kind = kMove, .keeps_whole = true, .overwrites_first = true, .addresses_storage = true}},
      {"zeros_like new_zeros", {.kind = kMove, .keeps_whole = true, .reads_only_shape = true}},
      {"where relu neg abs sign maximum minimum argmax argmin any all equal _is_any_true _is_all_true",
       {.kind = kMove, .second_opinion = "numpy"}},
      {"amax amin", {.kind = kMove, .takes_extreme = true, .second_opinion = "numpy"}},
      {"max min aminmax", {.kind = kMove, .takes_extreme = true, .keeps_whole = true}},
      {"sort", {.kind = kRanking, .keeps_whole = true, .reference = "sort", .chosen = 1}},
      {"topk", {.kind = kRanking, .keeps_whole = true, .reference = "topk", .chosen = 1}},
      {"kthvalue median nanmedian mode",
       {.kind = kRanking, .keeps_whole = true, .reference = "one_rank", .chosen = 1}},

      // One rounded operation.
      {"add sub rsub mul sqrt eq ne lt le gt ge clamp clamp_min clamp_max logical_not logical_and "
       "logical_or logical_xor allclose",
       {.kind = kRounded, .second_opinion = "numpy"}},
      {"div", {.kind = kRounded, .reference = "divide", .second_opinion = "numpy"}},
      {"floor_divide remainder fmod", {.kind = kRounded, .has_conventions = true, .second_opinion = "numpy"}},
      {"true_divide reciprocal prims.fma prims.device_put full ones scalar_tensor "
       "arange hardtanh hardtanh_backward threshold threshold_backward leaky_relu leaky_relu_backward floor "
       "ceil trunc frac copysign native_dropout_backward",
       {.kind = kRounded, .keeps_whole = true}},
      {"round", {.kind = kRounded, .keeps_whole = true, .reference = "round"}},
      {"masked_fill index_fill", {.kind = kRounded, .stores_number = true, .keeps_whole = true}},
      {"prims.iota", {.kind = kRounded, .keeps_whole = true, .reference = "iota"}},
      {"full_like new_full ones_like new_ones",
       {.kind = kRounded, .keeps_whole = true, .reads_only_shape = true}},
      {"fill", {.kind = kRounded, .stores_number = true, .keeps_whole = true, .overwrites_first = true}},
      {"copy", {.kind = kRounded, .overwrites_first = true, .second_opinion = "numpy"}},
      {"copy_", {.kind = kRounded, .copies_into = true, .overwrites_first = true, .second_opinion = "numpy"}},
      {"_to_copy", {.kind = kRounded, .casts = true, .second_opinion = "numpy"}},
      {"to prims.convert_element_type", {.kind = kRounded, .casts = true}},
      {"nan_to_num", {.kind = kRounded, .keeps_whole = true, .reference = "nan_to_num"}},

      // Functions of single elements.
      {"exp expm1 log log1p log2 sin cos tan tanh sinh cosh rsqrt sigmoid pow bitwise_and bitwise_or "
       "bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift __lshift__ __rshift__ __ilshift__ "
       "__irshift__ gcd lcm",
       {.kind = kFunction, .second_opinion = "numpy"}},
      {"gelu_backward hardswish hardswish_backward hardsigmoid hardsigmoid_backward elu_backward glu "
       "glu_backward log_sigmoid_backward mish_backward softplus_backward linspace lerp addcdiv",
       {.kind = kFunction}},
      {"addcmul", {.kind = kFunction, .keeps_whole = true}},
      {"sigmoid_backward", {.kind = kFunction, .in_steps = "sigmoid_backward"}},
      {"gelu log_sigmoid softplus mish", {.kind = kFunction, .cancels = true}},
      {"log_sigmoid_forward", {.kind = kFunction, .cancels = true, .scratch = {1}}},
      {"special_chebyshev_polynomial_t special_chebyshev_polynomial_u special_chebyshev_polynomial_v "
       "special_chebyshev_polynomial_w special_shifted_chebyshev_polynomial_t "
       "special_shifted_chebyshev_polynomial_u special_shifted_chebyshev_polynomial_v "
       "special_shifted_chebyshev_polynomial_w special_hermite_polynomial_h special_hermite_polynomial_he "
       "special_laguerre_polynomial_l special_legendre_polynomial_p polygamma special_zeta",
       {.kind = kFunction, .iterates = true}},
      {"nextafter", {.kind = kFunction, .why_no_reference = "has no meaning in another dtype"}},

      // Sums.
      {"sum mean", {.second_opinion = "numpy"}},
      {"prod cumprod", {.terms = kNone, .second_opinion = "numpy"}},
      {"cumsum", {.counts = true, .second_opinion = "numpy"}},
      {"histc", {.counts = true, .keeps_whole = true, .reference = "histc"}},
      {"count_nonzero isin _unique _unique2 unique_dim unique_consecutive nonzero_static eye trace "
       "diag_embed col2im unfold_backward",
       {.keeps_whole = true}},
      {"bincount repeat_interleave tril_indices triu_indices", {.second_opinion = "numpy"}},
      {"cross_entropy_loss binary_cross_entropy binary_cross_entropy_with_logits", {.cancels = true}},
      {"index_put",
       {.scatters = true, .keeps_whole = true, .overwrites_first = true, .differentiates = "every_write"}},
      {"_index_put_impl _unsafe_index_put put",
       {.scatters = true, .keeps_whole = true, .differentiates = "every_write"}},
      {"prims._unsafe_index_put _unsafe_masked_index_put_accumulate masked_scatter_backward",
       {.scatters = true, .keeps_whole = true}},
      {"index_add index_reduce scatter_add scatter_reduce",
       {.scatters = true, .keeps_whole = true, .takes_any_indices = true}},
      {"multi_margin_loss", {.takes_any_indices = true}},
      {"nll_loss_forward nll_loss2d_forward", {.takes_any_indices = true, .reference = "nll_loss"}},
      {"_fft_c2c _fft_c2r _fft_r2c", {.terms = kLongestAxis, .mixes = true}},
      {"max_unpool2d max_unpool3d", {.differentiates = "every_unpooled"}},
      {"_ctc_loss", {.differentiates = "ctc_loss", .scratch = {1}}},
      {"_embedding_bag _embedding_bag_forward_only", {.differentiates = "embedding", .scratch = {1, 2, 3}}},
      {"_fused_adam _fused_adamw _fused_adagrad _fused_sgd", {.reference = "fused_optimizer"}},

      // Normalisations.
      {"native_layer_norm native_group_norm _native_batch_norm_legit _native_batch_norm_legit_functional "
       "_batch_norm_with_update _batch_norm_with_update_functional",
       {.normalises = true, .loses_infinities = true, .reference = "norm"}},
      {"layer_norm group_norm instance_norm batch_norm _native_batch_norm_legit_no_training "
       "_batch_norm_impl_index _batch_norm_no_update batch_norm_elemt batch_norm_stats "
       "batch_norm_update_stats "
       "batch_norm_gather_stats batch_norm_gather_stats_with_counts",
       {.normalises = true, .loses_infinities = true}},
      {"_weight_norm _weight_norm_interface linalg_vector_norm linalg_matrix_norm linalg_norm frobenius_norm "
       "nuclear_norm native_norm softmax special_softmax special_log_softmax _safe_softmax _masked_softmax",
       {.normalises = true}},
      {"native_batch_norm", {.normalises = true, .loses_infinities = true, .reference = "batch_norm"}},
      {"cudnn_batch_norm miopen_batch_norm",
       {.normalises = true, .loses_infinities = true, .reference = "vendor_batch_norm"}},
      {"cudnn_batch_norm_backward miopen_batch_norm_backward", {.reference = "vendor_batch_norm_backward"}},
      {"rms_norm _fused_rms_norm", {.normalises = true, .reference = "rms_norm", .second_opinion = "none"}},
      {"_softmax", {.normalises = true, .reference = "softmax"}},
      {"_log_softmax", {.cancels = true, .normalises = true, .reference = "softmax"}},
      {"log_softmax", {.cancels = true, .normalises = true}},
      {"prims.prepare_softmax_online", {.normalises = true, .takes_extreme = true}},
      {"var var_mean prims.var", {.normalises = true, .loses_infinities = true, .centres = true}},
      {"std std_mean", {.normalises = true, .loses_infinities = true}},

      // Resampling. The kernel is the definition, and decompositions round coordinates differently.
      {"upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d "
       "_upsample_bilinear2d_aa _upsample_bicubic2d_aa _upsample_lanczos2d_aa _upsample_nearest_exact1d "
       "_upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d_backward "
       "upsample_bilinear2d_backward upsample_bicubic2d_backward upsample_trilinear3d_backward "
       "_upsample_bilinear2d_aa_backward _upsample_bicubic2d_aa_backward _upsample_lanczos2d_aa_backward "
       "upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward "
       "_upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward "
       "_upsample_nearest_exact3d_backward torchvision.roi_align "
       "torchvision._roi_align_backward torchvision.deform_conv2d torchvision._deform_conv2d_backward",
       {.kind = kResample, .terms = kLongestAxis, .second_opinion = "none"}},
      {"grid_sampler grid_sampler_2d grid_sampler_3d cudnn_grid_sampler cudnn_grid_sampler_backward",
       {.kind = kResample, .terms = kLongestAxis, .coordinates = 1, .second_opinion = "none"}},
      {"grid_sampler_2d_backward grid_sampler_3d_backward",
       {.kind = kResample, .terms = kLongestAxis, .coordinates = 2, .second_opinion = "none"}},
      {"fractional_max_pool2d fractional_max_pool3d",
       {.kind = kResample, .terms = kLongestAxis, .coordinates = 3, .second_opinion = "none"}},
      {"upsample_nearest1d upsample_nearest2d upsample_nearest3d",
       {.kind = kMove, .keeps_whole = true, .second_opinion = "none"}},
      {"torchvision.nms torchvision.roi_pool torchvision._roi_pool_backward", {}},

      // Convolutions.
      {"convolution",
       {.kind = kConvolution,
        .terms = kTaps,
        .adds_bias = true,
        .reference = "convolution",
        .second_opinion = "convolution"}},
      {"convolution_backward",
       {.kind = kConvolution,
        .terms = kTapsOrPositions,
        .reference = "convolution_backward",
        .second_opinion = "convolution_backward"}},
      {"_convolution _convolution_mode convolution_overrideable cudnn_convolution "
       "cudnn_convolution_transpose cudnn_convolution_relu cudnn_convolution_add_relu miopen_convolution "
       "miopen_convolution_transpose miopen_depthwise_convolution mkldnn_convolution",
       {.kind = kConvolution, .terms = kTaps}},
      {"convolution_backward_overrideable", {.kind = kConvolution, .terms = kTapsOrPositions}},

      // Fused attention. Each kernel lays out the log-sum-exp its own way; an error in it shows in the
      // backward.
      {"_scaled_dot_product_efficient_attention",
       {.kind = kAttention,
        .terms = kLongestAxis,
        .reference = "efficient_attention",
        .second_opinion = "none",
        .draws = "mask",
        .drawn = {2, 3}}},
      {"_scaled_dot_product_flash_attention",
       {.kind = kAttention,
        .terms = kLongestAxis,
        .reference = "flash_attention",
        .second_opinion = "none",
        .draws = "mask",
        .drawn = {6, 7}}},
      {"_scaled_dot_product_cudnn_attention",
       {.kind = kAttention,
        .terms = kLongestAxis,
        .reference = "cudnn_attention",
        .second_opinion = "none",
        .draws = "mask",
        .drawn = {6, 7}}},
      {"_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_fused_attention_overrideable",
       {.kind = kAttention, .terms = kLongestAxis, .reference = "attention", .second_opinion = "none"}},
      {"_scaled_dot_product_efficient_attention_backward",
       {.kind = kAttention,
        .terms = kLongestAxis,
        .reference = "efficient_attention_backward",
        .second_opinion = "none"}},
      {"_scaled_dot_product_flash_attention_backward",
       {.kind = kAttention,
        .terms = kLongestAxis,
        .reference = "flash_attention_backward",
        .second_opinion = "none"}},
      {"_scaled_dot_product_cudnn_attention_backward",
       {.kind = kAttention,
        .terms = kLongestAxis,
        .reference = "cudnn_attention_backward",
        .second_opinion = "none"}},
      {"_scaled_dot_product_flash_attention_for_cpu_backward "
       "_scaled_dot_product_fused_attention_overrideable_backward",
       {.kind = kAttention,
        .terms = kLongestAxis,
        .reference = "attention_backward",
        .second_opinion = "none"}},
      {"scaled_dot_product_attention _scaled_dot_product_attention_math _native_multi_head_attention "
       "_flash_attention_forward _flash_attention_backward _efficient_attention_forward "
       "_efficient_attention_backward _cudnn_attention_forward _cudnn_attention_backward",
       {.kind = kAttention, .terms = kLongestAxis, .second_opinion = "none"}},
      {"higher_order.flex_attention higher_order.flex_attention_backward",
       {.kind = kAttention, .terms = kLongestAxis, .role = kComposed}},

      // A recurrent layer carries its rounded state through every step, as attention does its probabilities.
      {"mkldnn_rnn_layer", {.kind = kAttention, .terms = kElementsOfFirst, .reference = "onednn_rnn"}},
      {"mkldnn_rnn_layer_backward",
       {.kind = kAttention, .terms = kElementsOfFirst, .reference = "onednn_rnn_backward"}},
      {"_cudnn_rnn", {.kind = kAttention, .terms = kElementsOfFirst, .reference = "cudnn_rnn"}},
      {"_cudnn_rnn_backward",
       {.kind = kAttention, .terms = kElementsOfFirst, .reference = "cudnn_rnn_backward"}},
      {"rnn_relu rnn_tanh rnn_relu_cell rnn_tanh_cell", {.kind = kAttention, .terms = kElementsOfFirst}},

      // Gradient scaling.
      {"_amp_foreach_non_finite_check_and_unscale_", {.kind = kRounded, .reference = "unscale"}},
      {"_amp_update_scale_", {.kind = kRounded, .reference = "update_scale"}},

      // Random numbers.
      {"native_dropout", {.kind = kRounded, .reference = "dropout", .draws = "mask", .drawn = {1}}},
      {"bernoulli", {.kind = kMove, .role = kDraws, .draws = "mask"}},
      {"rand rand_like uniform", {.kind = kMove, .role = kDraws, .draws = "uniform"}},
      {"randn randn_like normal normal_functional", {.kind = kMove, .role = kDraws, .draws = "normal"}},
      {"randint randint_like random", {.kind = kMove, .role = kDraws, .draws = "integers"}},
      {"randperm", {.kind = kMove, .role = kDraws, .draws = "permutation"}},
      {"multinomial", {.kind = kMove, .role = kDraws, .draws = "categories"}},
      {"exponential", {.kind = kMove, .role = kDraws, .draws = "exponential"}},
      {"geometric", {.kind = kMove, .role = kDraws, .draws = "geometric"}},
      {"log_normal", {.kind = kMove, .role = kDraws, .draws = "log_normal"}},
      {"cauchy", {.kind = kMove, .role = kDraws, .draws = "cauchy"}},
      {"poisson", {.kind = kMove, .role = kDraws, .draws = "poisson"}},
      {"binomial", {.kind = kMove, .role = kDraws, .draws = "binomial"}},
      {"_standard_gamma", {.kind = kMove, .role = kDraws, .draws = "gamma"}},
      {"_sample_dirichlet", {.kind = kMove, .role = kDraws, .draws = "dirichlet"}},
      {"prims.normal prims.uniform prims.inductor_seed prims.inductor_seeds prims.inductor_random "
       "prims.inductor_randint prims.inductor_rand_eager_offset prims.inductor_rand_eager_offsets",
       {.kind = kMove, .role = kDraws, .draws = "other"}},

      // Fake quantisation passes its gradient straight through.
      {"fake_quantize_per_tensor_affine_cachemask _fake_quantize_per_tensor_affine_cachemask_tensor_qparams "
       "fake_quantize_per_channel_affine_cachemask",
       {.kind = kFunction,
        .reference = "fake_quantisation",
        .second_opinion = "none",
        .differentiates = "straight_through"}},

      // Factorisations.
      {"linalg_cholesky_ex cholesky linalg_pinv", {.differentiates = "hermitian"}},
      {"_linalg_eigh", {.validity = "eigh", .differentiates = "hermitian", .why_no_reference = kAnyValid}},
      {"_linalg_svd", {.validity = "svd", .differentiates = "thin_svd", .why_no_reference = kAnyValid}},
      {"linalg_eig _linalg_eigvals", {.validity = "eig", .why_no_reference = kAnyValid}},
      // These keep a factorisation for their gradient: of the matrix or of its transpose, by its layout.
      {"_linalg_det", {.scratch = {1, 2}}},
      {"_linalg_slogdet", {.scratch = {2, 3}}},
      {"_linalg_solve_ex", {.scratch = {1, 2}}},
      {"linalg_lstsq linalg_matrix_exp", {.mixes = true}},
      {"linalg_qr", {.validity = "qr", .why_no_reference = kAnyValid}},
      {"geqrf", {.validity = "packed_qr", .why_no_reference = kAnyValid}},
      {"linalg_lu", {.validity = "lu", .why_no_reference = kAnyValid}},
      {"linalg_lu_factor_ex", {.validity = "packed_lu", .why_no_reference = kAnyValid}},
      {"linalg_ldl_factor_ex", {.validity = "packed_ldl", .why_no_reference = kAnyValid}},

      // No reference.
      {"miopen_rnn miopen_rnn_backward _cudnn_rnn_flatten_weight _cudnn_ctc_loss _cudnn_init_dropout_state",
       {.why_no_reference = "keeps state in a format of its library's own"}},
      {"rrelu_with_noise rrelu_with_noise_functional _fused_dropout",
       {.why_no_reference = "mixes its draws into its result"}},
      {"_fused_moving_avg_obs_fq_helper _fake_quantize_learnable_per_tensor_affine "
       "_fake_quantize_learnable_per_channel_affine",
       {.why_no_reference = "computes its steps in float32 whatever its dtype"}},
      {"c10d.* _c10d_functional.* _c10d_functional_autograd.* c10d_functional.* symm_mem.*",
       {.why_no_reference = "depends on other ranks"}},
      {"triton.*", {.why_no_reference = "is a hand-written kernel"}},
  };
  return kEntries;
}

}  // namespace assay::semantics
