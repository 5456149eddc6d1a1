// The op table's column of axes: along which of them a call can be computed piece by piece.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace assay::semantics {

using Extents = std::vector<std::int64_t>;

inline constexpr int kWhole = -1;  // in place of an axis: every piece needs, or gives, the whole tensor

// How the pieces' partial results make up a result that lacks the axis.
enum class Merge { kNone, kSum, kMean, kLargest, kSmallest };

struct CallShapes {
  std::string op;  // a row's plain name
  bool pointwise = false;
  std::vector<std::string> names;           // for each operand, the argument that holds it
  std::vector<Extents> operands;            // but for those that only receive a result
  std::vector<Extents> results;             // with no axes in place of one that is not a tensor
  std::map<std::string, Extents> settings;  // whole numbers by argument; for a list of tensors, its length
};

// Cutting every operand along its axis, in the same proportions, cuts every result along its own.
struct Split {
  std::vector<int> operands;
  std::vector<int> results;
  std::vector<Merge> merges;  // for each result
};

// None for an op that is not listed, which is then always computed whole.
std::vector<Split> splits_of(const CallShapes& call);

// The arguments that spell out the shape of the first result, or with "N" its first extent.
inline const std::vector<std::string> kShapeArguments{"size", "shape", "input_size", "input_sizes", "N"};

}  // namespace assay::semantics
