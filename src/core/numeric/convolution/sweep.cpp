#include "core/numeric/convolution/sweep.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace assay::numeric::convolution {
namespace {

// A band's source and target together, in doubles: a small part of a second-level cache.
constexpr std::int64_t kBandSize = 16384;

// An odd number of cache lines each, so that the panels do not compete for the same sets of the cache.
Panels room_for(std::int64_t count, std::int64_t positions) {
  return {nullptr, count, (positions | 1) * kPanelWidth};
}

}  // namespace

void PlaceList::add(std::int64_t in_tensor, std::int64_t position) {
  consecutive_ = consecutive_ && (in_tensor_.empty() || in_tensor == in_tensor_.back() + 1);
  in_tensor_.push_back(in_tensor);
  in_panel_.push_back(position * kPanelWidth);
}

Places PlaceList::part(std::int64_t begin, std::int64_t end) const {
  return {Offsets(in_tensor_).first(end - begin), Offsets(in_panel_).subspan(begin, end - begin),
          consecutive_};
}

// Only whole quotients are read, so these stay bounds whichever way the division rounds.
std::int64_t Sweep::Axis::lowest() const { return std::min(scaled(0, 0), scaled(0, taps - 1)) / down; }

std::int64_t Sweep::Axis::highest(std::int64_t count) const {
  return std::max(scaled(count - 1, 0), scaled(count - 1, taps - 1)) / down;
}

Sweep::Sweep(const Convolution& how, Direction direction, const Tensor& source, const Tensor& weight,
             const Tensor& target, int least_bundles)
    : source_(source),
      weight_(weight),
      target_(target),
      groups_(how.groups),
      source_channels_(source.shape[1] / groups_),
      term_step_(weight.strides[direction == Direction::kForward ? 1 : 0]),
      filters_{static_cast<double*>(weight.data), weight.shape[0] / groups_ * weight.strides[0],
               weight.strides[direction == Direction::kForward ? 0 : 1]},
      bundles_(split_into_bundles(groups_, target.shape[1] / groups_, least_bundles)) {
  for (int i = 0; i < 2; ++i) {
    const std::int64_t taps = weight.shape[2 + i];
    axes_[i] = direction == Direction::kForward
                   ? Axis{taps, how.stride[i], -how.padding[i], how.dilation[i], 1}
                   : Axis{taps, 1, how.padding[i], -how.dilation[i], how.stride[i]};
  }
  const auto& [vertical, horizontal] = axes_;
  left_ = std::min<std::int64_t>(horizontal.lowest(), 0);
  width_ = std::max(horizontal.highest(target.shape[3]) + 1, source.shape[3]) - left_;
  band_rows_ = choose_band_rows();
  height_ = vertical.highest(band_rows_) + 1 - vertical.lowest();

  for (std::int64_t y = 0; y < height_; ++y) {
    for (std::int64_t x = 0; x < source.shape[3]; ++x)
      source_places_.add(y * source.strides[2] + x * source.strides[3], y * width_ + x - left_);
  }
  const std::int64_t phases_across = std::min(horizontal.down, target.shape[3]);
  for (std::int64_t y = 0; y < std::min(vertical.down, band_rows_); ++y) {
    for (std::int64_t x = 0; x < phases_across; ++x) add_phase(y, x);
  }
  for (std::int64_t y = 0; y < band_rows_; ++y) {
    for (std::int64_t x = 0; x < target.shape[3]; ++x) {
      const Phase& phase = phases_[y % vertical.down * phases_across + x % horizontal.down];
      target_places_.add(y * target.strides[2] + x * target.strides[3],
                         phase.first_pixel + y / vertical.down * phase.columns + x / horizontal.down);
    }
  }
}

std::int64_t Sweep::choose_band_rows() const {
  const Axis& vertical = axes_[0];
  const std::int64_t source_row = source_panels().count * width_ * vertical.up / vertical.down;
  const std::int64_t target_row = bundles_.front().panel_count() * target_.shape[3];
  // The rows that two bands share are packed twice, so a band should be several times as tall as they are.
  const std::int64_t shared = (vertical.taps - 1) * std::abs(vertical.tap_step) / vertical.up;
  const std::int64_t most = std::max(kBandSize / kPanelWidth / (source_row + target_row), 3 * shared + 1);
  const std::int64_t even = divide_up(target_.shape[2], divide_up(target_.shape[2], most));
  // Every band must start in the same phase.
  return std::min(target_.shape[2], divide_up(even, vertical.down) * vertical.down);
}

void Sweep::add_phase(std::int64_t first_row, std::int64_t first_column) {
  const auto& [vertical, horizontal] = axes_;
  Phase phase{
      .first_row = first_row,
      .columns = divide_up(target_.shape[3] - first_column, horizontal.down),
      .first_pixel = phases_.empty() ? 0 : phases_.back().first_pixel + std::ssize(phases_.back().pixels),
      .first_term = weight_places_.size()};
  for (std::int64_t y = 0; y < divide_up(band_rows_ - first_row, vertical.down); ++y) {
    for (std::int64_t x = 0; x < phase.columns; ++x)
      phase.pixels.push_back((y * vertical.up * width_ + x * horizontal.up) * kPanelWidth);
  }

  const std::int64_t panel_step = source_panels().step;
  std::vector<std::pair<std::int64_t, std::int64_t>> terms;  // each one's offset in the weight and the panels
  for (std::int64_t r = 0; r < vertical.taps; ++r) {
    for (std::int64_t s = 0; s < horizontal.taps; ++s) {
      const std::int64_t y = vertical.scaled(first_row, r);
      const std::int64_t x = horizontal.scaled(first_column, s);
      if (y % vertical.down != 0 || x % horizontal.down != 0) continue;
      const std::int64_t position =
          (y / vertical.down - vertical.lowest()) * width_ + x / horizontal.down - left_;
      for (std::int64_t c = 0; c < source_channels_; ++c) {
        terms.emplace_back(c * term_step_ + r * weight_.strides[2] + s * weight_.strides[3],
                           bundles_.front().offset_of(c, panel_step) + position * kPanelWidth);
      }
    }
  }
  std::ranges::sort(terms);  // the weight is packed fastest in its own order
  for (const auto& [in_weight, in_panels] : terms) {
    phase.terms.push_back(in_panels);
    weight_places_.add(in_weight, weight_places_.size());
  }
  phases_.push_back(std::move(phase));
}

std::int64_t Sweep::band_count() const { return target_.shape[0] * divide_up(target_.shape[2], band_rows_); }

Band Sweep::band(std::int64_t index) const {
  const std::int64_t per_image = divide_up(target_.shape[2], band_rows_);
  const std::int64_t first_row = index % per_image * band_rows_;
  return {index / per_image, first_row, std::min(band_rows_, target_.shape[2] - first_row)};
}

OffsetMatrix Sweep::windows(const Phase& phase, const Band& band, const Panels& source) const {
  const std::int64_t pixels = divide_up(band.rows - phase.first_row, axes_[0].down) * phase.columns;
  return {source.first, Offsets(phase.pixels).first(pixels), phase.terms, bundles_.front().across_groups};
}

Channels Sweep::channels_in(const Tensor& images, std::int64_t image, std::int64_t row) const {
  return {static_cast<double*>(images.data) + image * images.strides[0] + row * images.strides[2],
          images.shape[1] / groups_ * images.strides[1], images.strides[1]};
}

Sweep::SourceRows Sweep::source_rows(const Band& band) const {
  const std::int64_t top = axes_[0].lowest() + band.first_row * axes_[0].up / axes_[0].down;
  const std::int64_t begin = std::clamp<std::int64_t>(-top, 0, height_);
  return {top, begin, std::clamp(source_.shape[2] - top, begin, height_)};
}

Region Sweep::source(const Bundle& bundle, const Band& band) const {
  const auto [top, begin, end] = source_rows(band);
  return {bundle.whole_groups(source_channels_),
          channels_in(source_, band.image, begin < end ? top + begin : 0),
          source_places_.part(begin * source_.shape[3], end * source_.shape[3])};
}

Region Sweep::target(const Bundle& bundle, const Band& band) const {
  return {bundle, channels_in(target_, band.image, band.first_row),
          target_places_.part(0, band.rows * target_.shape[3])};
}

Region Sweep::weight(const Bundle& bundle) const {
  return {bundle, filters_, weight_places_.part(0, weight_places_.size())};
}

void Sweep::pack_source(const Bundle& bundle, const Band& band, const Panels& panels) const {
  const SourceRows rows = source_rows(band);
  for (std::int64_t panel = 0; panel < panels.count; ++panel) {
    std::fill(panels.panel(panel), panels.from(rows.begin * width_).panel(panel), 0.0);
    std::fill(panels.from(rows.end * width_).panel(panel), panels.from(height_ * width_).panel(panel), 0.0);
  }
  source(bundle, band).pack(panels);
}

Panels Sweep::source_panels() const {
  return room_for(bundles_.front().whole_groups(source_channels_).panel_count(), height_ * width_);
}

Panels Sweep::target_panels() const {
  return room_for(bundles_.front().panel_count(), target_places_.size());
}

Panels Sweep::weight_panels() const {
  return room_for(bundles_.front().panel_count(), weight_places_.size());
}

}  // namespace assay::numeric::convolution
