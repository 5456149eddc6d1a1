#include "app/triage/traits.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/explain/explain.h"
#include "core/explain/layout.h"

namespace assay {
namespace {

using TraitKind = Trait::Kind;

// The product of some of a tensor's sizes.
struct Extent {
  const char* name;
  double bits;
  int rank;   // of the tensors that have it; 0 for any
  int first;  // the axes multiplied, counted from the end when negative
  int last;
};

// Cheapest are those that kernels most often vectorise or tile over.
constexpr std::array<Extent, 14> kExtents{{
    {"H*W", 0, 4, 2, 3},
    {"the last axis", 0.5, 0, -1, -1},
    {"C", 1, 4, 1, 1},
    {"the element count", 1.25, 0, 0, -1},
    {"the row count", 1.5, 0, 0, -2},
    {"H", 2, 4, 2, 2},
    {"the first axis", 2, 0, 0, 0},
    {"D*H*W", 0, 5, 2, 4},
    {"C", 1, 5, 1, 1},
    {"D", 2, 5, 2, 2},
    {"H", 2, 5, 3, 3},
    {"the middle axis", 1, 3, 1, 1},
    {"C*H*W", 2.5, 4, 1, 3},
    {"N*C", 2.5, 4, 0, 1},
}};

// Sizes seldom tell a vector width from its half, so the common widths come first.
constexpr std::array<std::pair<int, double>, 8> kModulusBits{
    {{4, 4}, {8, 4.5}, {16, 4.75}, {2, 5}, {32, 5.5}, {64, 5.5}, {128, 6}, {3, 8}}};
constexpr double kMultipleExtraBits =
    3;  // faults lie in the ragged tail far more often than in the fast path
constexpr double kThresholdBits = 8;
constexpr double kLaterInputBits = 2;
constexpr std::array kInputNames{"the input", "the second input", "the third input"};

// 0 when the tensor has no such extent.
std::uint64_t extent_of(const TensorFacts& tensor, const Extent& extent) {
  const int rank = static_cast<int>(tensor.shape.size());
  const int first = extent.first < 0 ? rank + extent.first : extent.first;
  const int last = extent.last < 0 ? rank + extent.last : extent.last;
  if ((extent.rank != 0 && extent.rank != rank) || first < 0 || last < first || last >= rank) return 0;
  std::uint64_t product = 1;
  for (int axis = first; axis <= last; ++axis) product *= static_cast<std::uint64_t>(tensor.shape[axis]);
  return product;
}

// Proposes traits of one input, and keeps those that all the calls have.
class InputTraits {
 public:
  InputTraits(std::span<const Call> calls, std::size_t input, std::vector<Trait>& traits)
      : calls_(calls), input_(input), name_(kInputNames.at(input)), traits_(traits) {}

  void add_all() {
    add_dtypes();
    add_layouts();
    for (const Extent& extent : kExtents) add_sizes(extent);
  }

 private:
  template <class Test>
  void propose(TraitKind kind, std::string words, double bits, Test test) {
    const auto holds = [input = input_, test](const Call& call) {
      return input < call.inputs.size() && test(call.inputs[input]);
    };
    if (!std::ranges::all_of(calls_, holds)) return;
    traits_.push_back({kind, std::move(words), bits + (input_ > 0 ? kLaterInputBits : 0), holds});
  }

  void add_dtypes() {
    std::set<std::string> dtypes;
    for (const Call& call : calls_) dtypes.insert(call.inputs[input_].dtype);
    const std::vector<std::string> names(dtypes.begin(), dtypes.end());
    propose(input_ == 0 ? TraitKind::kScope : TraitKind::kLayout,
            input_ == 0 ? "in " + in_words(names) : fmt::format("{} is {}", name_, in_words(names, "or")),
            0.5, [dtypes](const TensorFacts& tensor) { return dtypes.contains(tensor.dtype); });
  }

  void add_layouts() {
    const TensorFacts& sample = calls_.front().inputs[input_];
    const MemoryLayout layout = memory_layout(sample);
    if (layout != MemoryLayout::kUnknown) {
      propose(TraitKind::kLayout, fmt::format("{} is {}", name_, layout_label(layout)),
              layout == MemoryLayout::kContiguous ? 3 : 2,
              [layout](const TensorFacts& tensor) { return memory_layout(tensor) == layout; });
      propose(TraitKind::kLayout, name_ + " is not contiguous", 2.5,
              [](const TensorFacts& tensor) { return memory_layout(tensor) != MemoryLayout::kContiguous; });
    }
    for (const auto& [bytes, bits] : {std::pair{16, 3.0}, {32, 3.25}, {64, 3.5}, {8, 3.5}, {4, 3.75}}) {
      propose(TraitKind::kLayout, fmt::format("{} is not aligned to {} bytes", name_, bytes), bits,
              [limit = bytes](const TensorFacts& tensor) {
                return tensor.alignment > 0 && tensor.alignment < limit;
              });
    }
    propose(TraitKind::kLayout,
            fmt::format("{} has {}", name_, counted(std::ssize(sample.shape), "dimension")), 4,
            [rank = sample.shape.size()](const TensorFacts& tensor) { return tensor.shape.size() == rank; });
  }

  void add_sizes(const Extent& extent) {
    std::uint64_t least = UINT64_MAX;
    std::uint64_t most = 0;
    for (const Call& call : calls_) {
      least = std::min(least, extent_of(call.inputs[input_], extent));
      most = std::max(most, extent_of(call.inputs[input_], extent));
    }
    if (least == 0) return;
    const std::string subject = input_ == 0 ? extent.name : fmt::format("{} of {}", extent.name, name_);
    const auto size_is = [&](const std::string& words, double bits, auto test) {
      propose(TraitKind::kSize, fmt::format("{} is {}", subject, words), extent.bits + bits,
              [&extent, test](const TensorFacts& tensor) {
                const std::uint64_t size = extent_of(tensor, extent);
                return size != 0 && test(size);
              });
    };
    for (const auto& [modulus, bits] : kModulusBits) {
      const std::string multiple = fmt::format("a multiple of {}", modulus);
      size_is(modulus == 2 ? "odd" : "not " + multiple, bits,
              [m = modulus](std::uint64_t size) { return size % m != 0; });
      size_is(modulus == 2 ? "even" : multiple, bits + kMultipleExtraBits,
              [m = modulus](std::uint64_t size) { return size % m == 0; });
    }
    const auto label = [](std::uint64_t size) { return count_label(static_cast<std::int64_t>(size)); };
    size_is("more than 1", 5, [](std::uint64_t size) { return size > 1; });
    size_is("1", 3.5, [](std::uint64_t size) { return size == 1; });
    size_is("at least " + label(least), kThresholdBits,
            [least](std::uint64_t size) { return size >= least; });
    size_is("at most " + label(most), kThresholdBits + 1,
            [most](std::uint64_t size) { return size <= most; });
    size_is(label(least), kThresholdBits + 1.5, [least](std::uint64_t size) { return size == least; });
  }

  std::span<const Call> calls_;
  std::size_t input_;
  std::string name_;
  std::vector<Trait>& traits_;
};

}  // namespace

std::vector<Trait> shared_traits(std::span<const Call> calls) {
  std::vector<Trait> traits;
  for (std::size_t input = 0; input < kInputNames.size(); ++input) {
    if (std::ranges::all_of(calls, [&](const Call& call) { return input < call.inputs.size(); })) {
      InputTraits(calls, input, traits).add_all();
    }
  }
  const bool backward = calls.front().backward;
  const auto same_direction = [backward](const Call& call) { return call.backward == backward; };
  if (std::ranges::all_of(calls, same_direction)) {
    traits.push_back({TraitKind::kScope, backward ? "in the backward pass" : "in the forward pass",
                      backward ? 1.5 : 3, same_direction});
  }
  return traits;
}

}  // namespace assay
