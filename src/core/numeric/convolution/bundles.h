// Which channels share a panel, and which panels are worked on together.
#pragma once

#include <cstdint>
#include <vector>

#include "core/numeric/convolution/panels.h"

namespace assay::numeric::convolution {

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

// Where each channel of each group starts in a tensor.
struct Channels {
  double* first;
  std::int64_t group_step;
  std::int64_t channel_step;
};

// Some channels of some groups. A panel holds neighbouring channels of a single group or, where groups are
// too small to fill it, the same channel of neighbouring groups.
struct Bundle {
  std::int64_t panel_count() const { return across_groups ? channels : divide_up(channels, kPanelWidth); }

  // Where a channel's first value lies among the panels.
  std::int64_t offset_of(std::int64_t channel, std::int64_t panel_step) const;

  // The same groups, each with all its `count` channels.
  Bundle whole_groups(std::int64_t count) const { return {across_groups, first_group, groups, 0, count}; }

  bool across_groups;
  std::int64_t first_group;
  std::int64_t groups;
  std::int64_t first_channel;
  std::int64_t channels;
};

// Some places in each of a bundle's channels of one tensor.
struct Region {
  void pack(const Panels& panels) const;
  void unpack(const Panels& panels) const;

  Bundle bundle;
  Channels tensor;
  Places places;
};

// Splits `groups` groups of `channels` channels, into at least `least` bundles if it can. None is larger than
// the first.
std::vector<Bundle> split_into_bundles(std::int64_t groups, std::int64_t channels, int least);

}  // namespace assay::numeric::convolution
