#include "core/variation/sizes.h"

#include <algorithm>
#include <array>

namespace assay::variation {

std::int64_t draw_extent(std::int64_t most, Dice& dice) {
  constexpr std::array<std::int64_t, 12> kEdges{2, 8, 16, 32, 64, 128, 256, 512, 1024, 4096, 32768, 65536};
  const auto fitting = std::ranges::lower_bound(kEdges, most) - kEdges.begin();
  if (fitting == 0) return most;
  const std::int64_t edge = kEdges[dice.one_in(6) ? fitting - 1 : dice.below(fitting)];
  return edge + dice.pick(std::array{-1, 0, 1, 1});
}

}  // namespace assay::variation
