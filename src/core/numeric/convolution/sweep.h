// The geometry of a filter that sweeps over a source image to make a target image, as lists of offsets. The
// forward pass sweeps from the input to the output, and the input's gradient the other way.
//
// Images are worked on in bands of target rows that fit the cache. One set of lists serves every band.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/numeric/convolution/bundles.h"
#include "core/numeric/convolution/convolution.h"

namespace assay::numeric::convolution {

enum class Direction { kForward, kBackward };

// Builds and owns the lists of a Places.
class PlaceList {
 public:
  void add(std::int64_t in_tensor, std::int64_t position);
  std::int64_t size() const { return std::ssize(in_panel_); }
  // Its offsets in the tensor count from place `begin`, which must start a row of pixels.
  Places part(std::int64_t begin, std::int64_t end) const;

 private:
  std::vector<std::int64_t> in_tensor_;
  std::vector<std::int64_t> in_panel_;
  bool consecutive_ = true;
};

// A band's target pixels that the same taps reach. Only a strided filter's backward sweep has several phases.
struct Phase {
  std::int64_t first_row;    // in the band
  std::int64_t columns;      // pixels in each of its rows
  std::int64_t first_pixel;  // its position in the target's panels
  std::int64_t first_term;   // its position in the weight's panels
  // A pixel's offset plus a term's is the place of a value in the source's panels.
  std::vector<std::int64_t> pixels;
  std::vector<std::int64_t> terms;  // one for each source channel and tap, in the weight's order
};

struct Band {
  std::int64_t image;
  std::int64_t first_row;
  std::int64_t rows;
};

class Sweep {
 public:
  // The shapes must fit together. The target's channels are split into `least_bundles` if they can be.
  Sweep(const Convolution& how, Direction direction, const Tensor& source, const Tensor& weight,
        const Tensor& target, int least_bundles = 1);

  // The bands of all images.
  std::int64_t band_count() const;
  Band band(std::int64_t index) const;

  // The source's values, with a row for each of the phase's pixels in the band and a column for each term.
  OffsetMatrix windows(const Phase& phase, const Band& band, const Panels& source) const;

  // What a bundle reads or writes of each tensor.
  Region source(const Bundle& bundle, const Band& band) const;
  Region target(const Bundle& bundle, const Band& band) const;
  Region weight(const Bundle& bundle) const;

  // Packs the source and its padding. That to the left and right must already be zeros.
  void pack_source(const Bundle& bundle, const Band& band, const Panels& panels) const;

  // The room that a bundle needs. These have no address yet.
  Panels source_panels() const;
  Panels target_panels() const;
  Panels weight_panels() const;

  const std::vector<Bundle>& bundles() const { return bundles_; }
  const std::vector<Phase>& phases() const { return phases_; }

 private:
  // Tap r of target pixel t reads source pixel (t * up + origin + r * tap_step) / down, if that is whole.
  struct Axis {
    std::int64_t scaled(std::int64_t t, std::int64_t r) const { return t * up + origin + r * tap_step; }
    // Bounds on what the first `count` target pixels read.
    std::int64_t lowest() const;
    std::int64_t highest(std::int64_t count) const;

    std::int64_t taps;
    std::int64_t up;
    std::int64_t origin;
    std::int64_t tap_step;
    std::int64_t down;
  };

  // The source's row at the top of a band, and which of the band's rows are not padding.
  struct SourceRows {
    std::int64_t top;
    std::int64_t begin;
    std::int64_t end;
  };

  SourceRows source_rows(const Band& band) const;
  std::int64_t choose_band_rows() const;
  void add_phase(std::int64_t first_row, std::int64_t first_column);
  Channels channels_in(const Tensor& images, std::int64_t image, std::int64_t row) const;

  const Tensor& source_;
  const Tensor& weight_;
  const Tensor& target_;
  std::int64_t groups_;
  std::int64_t source_channels_;  // of a group
  std::int64_t term_step_;        // in the weight, from one source channel to the next
  Channels filters_;              // in the weight, for each target channel
  std::vector<Bundle> bundles_;
  std::array<Axis, 2> axes_{};

  std::int64_t band_rows_ = 0;
  // A band of the source, with its padding.
  std::int64_t left_ = 0;
  std::int64_t width_ = 0;
  std::int64_t height_ = 0;

  std::vector<Phase> phases_;
  PlaceList source_places_;
  PlaceList target_places_;
  PlaceList weight_places_;
};

}  // namespace assay::numeric::convolution
