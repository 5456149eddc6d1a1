#include "core/numeric/convolution/bundles.h"

#include <algorithm>

namespace assay::numeric::convolution {
namespace {

// More panels would save little packing, and their weights would not stay in the second-level cache.
constexpr std::int64_t kMostPanels = 8;

PanelChannels channels_of(const Bundle& bundle, const Channels& tensor, std::int64_t panel) {
  double* first =
      tensor.first + bundle.first_group * tensor.group_step + bundle.first_channel * tensor.channel_step;
  if (bundle.across_groups) return {first + panel * tensor.channel_step, bundle.groups, tensor.group_step};
  const std::int64_t before = panel * kPanelWidth;
  return {first + before * tensor.channel_step, std::min(kPanelWidth, bundle.channels - before),
          tensor.channel_step};
}

}  // namespace

std::int64_t Bundle::offset_of(std::int64_t channel, std::int64_t panel_step) const {
  return across_groups ? channel * panel_step : channel / kPanelWidth * panel_step + channel % kPanelWidth;
}

void Region::pack(const Panels& panels) const {
  for (std::int64_t panel = 0; panel < bundle.panel_count(); ++panel)
    pack_panel(channels_of(bundle, tensor, panel), places, panels.panel(panel));
}

void Region::unpack(const Panels& panels) const {
  for (std::int64_t panel = 0; panel < bundle.panel_count(); ++panel)
    unpack_panel(panels.panel(panel), places, channels_of(bundle, tensor, panel));
}

std::vector<Bundle> split_into_bundles(std::int64_t groups, std::int64_t channels, int least) {
  const std::int64_t panels_across = divide_up(groups, kPanelWidth) * channels;
  const std::int64_t panels_within = groups * divide_up(channels, kPanelWidth);
  const bool across = channels < 2 * kPanelWidth && panels_across < panels_within;
  const std::int64_t panels =
      std::clamp<std::int64_t>((across ? panels_across : panels_within) / std::max(least, 1), 1, kMostPanels);
  const std::int64_t most_groups = across ? kPanelWidth : 1;
  const std::int64_t most_channels = across ? panels : panels * kPanelWidth;

  std::vector<Bundle> bundles;
  for (std::int64_t group = 0; group < groups; group += most_groups) {
    for (std::int64_t channel = 0; channel < channels; channel += most_channels) {
      bundles.push_back({across, group, std::min(most_groups, groups - group), channel,
                         std::min(most_channels, channels - channel)});
    }
  }
  return bundles;
}

}  // namespace assay::numeric::convolution
