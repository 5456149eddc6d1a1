// Which smaller shapes to try for a failing program's inputs, and how to lay them out.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace assay::repro {

using Sizes = std::vector<std::int64_t>;

struct Operand {
  Sizes shape;
  Sizes strides;
  bool holds_indices = false;
  bool is_aliased = false;  // it shares its storage with another operand
};

// The worst element of the wrong result. A window keeps the data behind it, in case the fault needs that.
struct Hotspot {
  Sizes shape;
  Sizes index;
};

// The part of an operand that stays. Its strides keep the order of the axes, broadcasts, gaps and overlaps.
struct Window {
  Sizes starts;
  Sizes shape;
  Sizes strides;
};

struct Resize {
  std::vector<Window> windows;                 // one for each operand
  std::map<std::int64_t, std::int64_t> sizes;  // each old size and its new one, for arguments that name sizes

  // What an integer argument becomes if it is one of the old sizes, and if it is a multiple of some.
  [[nodiscard]] std::int64_t as_size(std::int64_t argument) const;
  [[nodiscard]] std::int64_t as_product(std::int64_t argument) const;
};

// Gives the new hotspot if the resized program still fails. It is then the one that later resizes apply to.
using ResizeFails = std::function<std::optional<Hotspot>(const Resize&)>;

// With `cheap` tries it finds each axis's smallest failing size; without, it searches by halves.
void shrink(std::vector<Operand> operands, Hotspot hotspot, bool cheap, const ResizeFails& fails);

}  // namespace assay::repro
