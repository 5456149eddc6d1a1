#include "core/semantics/splits.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>

namespace assay::semantics {
namespace {

enum class Family {
  kBroadcast,  // each element of the result comes from the same place in each operand
  kAlong,      // it works along the axes in `dim`, or along all without one
  kBatched,    // it works on the last few axes
  kIndexed,    // it works on the first few, as many as it has `indices` for
  kReshape,
  kPermute,
  kListed,  // only in the ways that its rule spells out
};

// A negative axis counts from the end, and lets that operand be broadcast.
struct Way {
  std::vector<std::pair<std::string_view, int>> operands;
  std::vector<int> results;
};

struct AxisRule {
  std::string_view ops;
  Family family = Family::kListed;
  int last_axes = 0;
  std::string_view whole;     // operands that every piece needs all of
  std::string_view picks;     // an operand with one element for each place of the result along `dim`
  std::vector<Merge> merges;  // by result
  std::vector<Way> ways;
};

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

bool lists(std::string_view words, std::string_view word) {
  return (" " + std::string(words) + " ").find(" " + std::string(word) + " ") != std::string::npos;
}

// The backward op of one that works on its last axes does so too.
bool applies(const AxisRule& rule, std::string_view op) {
  if (lists(rule.ops, op)) return true;
  constexpr std::string_view kBackward = "_backward";
  return rule.last_axes > 0 && op.ends_with(kBackward) &&
         lists(rule.ops, op.substr(0, op.size() - kBackward.size()));
}

int rank_of(const Extents& shape) { return static_cast<int>(shape.size()); }

std::int64_t elements_before(const Extents& shape, int axis) {
  return std::accumulate(shape.begin(), shape.begin() + axis, std::int64_t{1}, std::multiplies<>());
}

// The splits that one rule allows for one call.
class Splitter {
 public:
  Splitter(const AxisRule& rule, const CallShapes& call) : rule_(rule), call_(call) {}

  std::vector<Split> splits() && {
    switch (rule_.family) {
      case Family::kBroadcast:
        add_last_axes(rank_of(call_.results.front()));
        break;
      case Family::kAlong:
        add_along();
        break;
      case Family::kBatched:
        add_batched();
        break;
      case Family::kIndexed:
        add_indexed();
        break;
      case Family::kReshape:
        add_reshaped();
        break;
      case Family::kPermute:
        add_permuted();
        break;
      case Family::kListed:
        for (const Way& way : rule_.ways) add_listed(way);
        break;
    }
    return std::move(splits_);
  }

 private:
  using Axis = std::optional<int>;  // as in a Way; none for a whole tensor
  using AxisOf = std::function<Axis(std::size_t position, const Extents& shape)>;

  Extents setting(std::string_view names) const {
    for (const auto& [name, numbers] : call_.settings) {
      if (lists(names, name)) return numbers;
    }
    return {};
  }

  Merge merge_of(std::size_t result) const {
    return result < rule_.merges.size() ? rule_.merges[result] : Merge::kNone;
  }

  // Only if the axes exist and are equally long.
  void add(const AxisOf& of_operand, const AxisOf& of_result, bool merges) {
    std::int64_t extent = 0;
    bool fits = true;
    const auto resolve = [&](Axis given, const Extents& shape) {
      if (!given) return kWhole;
      const int axis = *given < 0 ? rank_of(shape) + *given : *given;
      if (*given < 0 && (axis < 0 || shape[axis] == 1)) return kWhole;
      if (axis < rank_of(shape) && extent == 0) extent = shape[axis];
      fits = fits && axis < rank_of(shape) && shape[axis] == extent;
      return axis;
    };
    Split split;
    for (std::size_t i = 0; i < call_.operands.size(); ++i) {
      split.operands.push_back(resolve(of_operand(i, call_.operands[i]), call_.operands[i]));
    }
    for (std::size_t i = 0; i < call_.results.size(); ++i) {
      const Extents& shape = call_.results[i];
      split.merges.push_back(merges ? merge_of(i) : Merge::kNone);
      const bool is_absent = i > 0 && (shape.empty() || elements_before(shape, rank_of(shape)) == 0);
      const bool is_cut = !is_absent && split.merges.back() == Merge::kNone;
      split.results.push_back(is_cut ? resolve(of_result(i, shape), shape) : kWhole);
    }
    const bool makes_first = split.results.front() != kWhole || split.merges.front() != Merge::kNone;
    if (fits && extent > 1 && makes_first) splits_.push_back(std::move(split));
  }

  void add_alike(const AxisOf& axis_of, bool merges) {
    add([&](std::size_t i, const Extents& shape) { return is_whole(i) ? Axis() : axis_of(i, shape); },
        axis_of, merges);
  }

  bool is_whole(std::size_t operand) const { return lists(rule_.whole, call_.names[operand]); }

  void add_last_axes(int count) {
    for (int axis = -count; axis < 0; ++axis) add_alike([axis](auto, auto) { return axis; }, false);
  }

  void add_indexed() {
    const Extents entries = setting("indices");
    int untouched = rank_of(call_.operands.front()) - static_cast<int>(entries.empty() ? 0 : entries.front());
    for (std::size_t i = 0; i < call_.operands.size(); ++i) {
      // It may be a mask, which takes up as many axes as it has.
      if (is_whole(i)) untouched -= std::max(rank_of(call_.operands[i]) - 1, 0);
    }
    add_last_axes(untouched);
  }

  void add_batched() {
    const int named = rank_of(setting("normalized_shape")) + rank_of(setting("pad")) / 2;
    const int last_axes = std::max({rule_.last_axes, named, rank_of(setting("kernel_size"))});
    for (int axis = 0; axis < rank_of(call_.operands.front()) - last_axes; ++axis) {
      add_alike([axis](auto, auto) { return axis; }, true);
    }
  }

  void add_along() {
    int rank = rank_of(call_.results.front());
    for (const Extents& shape : call_.operands) rank = std::max(rank, rank_of(shape));
    Extents along = setting("dim dims");
    for (std::int64_t& axis : along) axis += axis < 0 ? rank : 0;
    for (int axis = 0; axis < rank; ++axis) {
      if (along.empty() || std::ranges::count(along, axis) > 0) {
        add_across(axis);
        continue;
      }
      const auto dropped =
          static_cast<int>(std::ranges::count_if(along, [axis](auto a) { return a < axis; }));
      add_alike(
          [&](auto, const Extents& shape) {
            if (shape.empty()) return Axis();
            const int lacking = rank - rank_of(shape);
            return Axis(lacking == 0                ? axis
                        : lacking == rank_of(along) ? axis - dropped
                                                    : rank);  // or none fits
          },
          false);
    }
  }

  // Along an axis that the op works on.
  void add_across(int axis) {
    if (!rule_.picks.empty()) {
      add(
          [&](std::size_t i, const Extents& shape) {
            return call_.names[i] == rule_.picks ? Axis(shape.size() == 1 ? 0 : axis) : Axis();
          },
          [axis](auto, auto) { return axis; }, false);
    }
    const bool reduces = call_.operands.size() == 1 && call_.results.size() == 1 &&
                         call_.results.front() != call_.operands.front();
    if (reduces && !rule_.merges.empty()) add_alike([axis](auto, auto) { return axis; }, true);
  }

  void add_reshaped() {
    const Extents& from = call_.operands.front();
    const Extents& to = call_.results.front();
    if (elements_before(from, rank_of(from)) != elements_before(to, rank_of(to))) return;
    for (int a = 0; a < rank_of(from); ++a) {
      for (int b = 0; b < rank_of(to); ++b) {
        if (elements_before(from, a) == elements_before(to, b) && std::gcd(from[a], to[b]) > 1) {
          splits_.push_back({{a}, {b}, {Merge::kNone}});
        }
      }
    }
  }

  void add_permuted() {
    const int rank = rank_of(call_.operands.front());
    if (rank < 2) return add_last_axes(rank);
    const auto positive = [rank](std::int64_t axis) { return static_cast<int>((axis + rank) % rank); };
    Extents order = setting("dims");
    if (order.empty()) {
      order.resize(rank);
      std::iota(order.begin(), order.end(), 0);
      const Extents first = setting("dim0");
      const Extents second = setting("dim1");
      std::swap(order[first.empty() ? 0 : positive(first[0])],
                order[second.empty() ? 1 : positive(second[0])]);
    }
    for (int axis = 0; axis < rank; ++axis) {
      add([&](auto, auto) { return positive(order[axis]); }, [axis](auto, auto) { return axis; }, false);
    }
  }

  void add_listed(const Way& way) {
    add(
        [&](std::size_t i, auto) {
          const auto found = std::ranges::find(way.operands, call_.names[i], [](auto& x) { return x.first; });
          return found == way.operands.end() ? Axis() : found->second;
        },
        [&](std::size_t i, auto) { return i < way.results.size() ? way.results[i] : Axis(); }, true);
  }

  const AxisRule& rule_;
  const CallShapes& call_;
  std::vector<Split> splits_;
};

}  // namespace

std::vector<Split> splits_of(const CallShapes& call) {
  if (call.results.empty()) return {};
  std::vector<Split> splits;
  bool is_listed = false;
  for (const AxisRule& rule : axis_rules()) {
    if (!applies(rule, call.op) || (call.operands.empty() && rule.family != Family::kBroadcast)) continue;
    is_listed = true;
    for (Split& split : Splitter(rule, call).splits()) splits.push_back(std::move(split));
  }
  return is_listed || !call.pointwise ? splits : Splitter({.family = Family::kBroadcast}, call).splits();
}

}  // namespace assay::semantics
