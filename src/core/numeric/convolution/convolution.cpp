#include "core/numeric/convolution/convolution.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <vector>

#include "core/numeric/convolution/sweep.h"
#include "core/numeric/cpu/thread_pool.h"

namespace assay::numeric::convolution {
namespace {

bool is_host_float64(const Tensor& tensor, int rank) {
  return tensor.rank == rank && tensor.dtype == DType::kFloat64 && tensor.cuda_device < 0 &&
         tensor.size() > 0;
}

bool shapes_fit(const Convolution& how, const Tensor& input, const Tensor& weight, const Tensor& output) {
  if (!is_host_float64(input, 4) || !is_host_float64(weight, 4) || !is_host_float64(output, 4)) return false;
  for (int axis = 0; axis < 2; ++axis) {
    if (how.stride[axis] < 1 || how.dilation[axis] < 1 || how.padding[axis] < 0) return false;
    const std::int64_t room =
        input.shape[2 + axis] + 2 * how.padding[axis] - (weight.shape[2 + axis] - 1) * how.dilation[axis] - 1;
    if (room < 0 || output.shape[2 + axis] != room / how.stride[axis] + 1) return false;
  }
  return how.groups > 0 && input.shape[1] == weight.shape[1] * how.groups &&
         weight.shape[0] % how.groups == 0 && output.shape[1] == weight.shape[0] &&
         output.shape[0] == input.shape[0];
}

void require_fit(const Convolution& how, const Tensor& input, const Tensor& weight, const Tensor& output) {
  if (!shapes_fit(how, input, weight, output)) {
    throw std::invalid_argument(
        "a convolution takes non-empty 4-D float64 CPU tensors whose shapes fit together");
  }
}

// One thread's panels, which start as zeros.
class Workspace {
 public:
  explicit Workspace(const Sweep& sweep)
      : source(sweep.source_panels()), target(sweep.target_panels()), weight(sweep.weight_panels()) {
    for (Panels* panels : {&source, &target, &weight, &bias}) {
      memory_.emplace_back(panels->count * panels->step / kPanelWidth);
      panels->first = memory_.back().front().data();
    }
  }

  Panels source;
  Panels target;
  Panels weight;
  Panels bias{nullptr, weight.count, kPanelWidth};  // stays zero if there is none

 private:
  struct alignas(64) Position : std::array<double, kPanelWidth> {};
  std::vector<std::vector<Position>> memory_;
};

// Gives each thread a run of the units: work(begin, end, workspace).
template <typename Work>
void share_out(const Sweep& sweep, std::int64_t units, int threads, const Work& work) {
  const std::int64_t shares = std::clamp<std::int64_t>(threads, 1, units);
  std::vector<Workspace> workspaces;
  workspaces.reserve(shares);
  while (std::ssize(workspaces) < shares) workspaces.emplace_back(sweep);
  cpu::parallel_for(shares, threads, [&](std::int64_t share) {
    work(share * units / shares, (share + 1) * units / shares, workspaces[share]);
  });
}

// Writes the sweep's target. `bias` may be null.
void fill_target(const Sweep& sweep, const Channels* bias, int threads) {
  static constexpr std::array<std::int64_t, 1> kOrigin{0};
  const std::int64_t bands = sweep.band_count();
  const auto work = [&](std::int64_t begin, std::int64_t end, Workspace& space) {
    for (std::int64_t unit = begin; unit < end; ++unit) {
      const Bundle& bundle = sweep.bundles()[unit / bands];
      const Band band = sweep.band(unit % bands);
      if (unit == begin || unit % bands == 0) {
        sweep.weight(bundle).pack(space.weight);
        if (bias != nullptr) Region{bundle, *bias, {kOrigin, kOrigin, true}}.pack(space.bias);
        space.target.count = bundle.panel_count();
      }
      sweep.pack_source(bundle, band, space.source);
      for (const Phase& phase : sweep.phases()) {
        multiply(sweep.windows(phase, band, space.source), space.weight.from(phase.first_term), &space.bias,
                 space.target.from(phase.first_pixel));
      }
      sweep.target(bundle, band).unpack(space.target);
    }
  };
  share_out(sweep, std::ssize(sweep.bundles()) * bands, threads, work);
}

// Writes the weight of a forward sweep: the product of the transposed windows and the target. One thread
// sums a whole bundle, so the result is the same on any number of them.
void fill_weight(const Sweep& sweep, int threads) {
  const auto work = [&](std::int64_t begin, std::int64_t end, Workspace& space) {
    for (const Bundle& bundle : std::span(sweep.bundles()).subspan(begin, end - begin)) {
      space.weight.count = bundle.panel_count();
      for (std::int64_t index = 0; index < sweep.band_count(); ++index) {
        const Band band = sweep.band(index);
        sweep.pack_source(bundle, band, space.source);
        sweep.target(bundle, band).pack(space.target);
        OffsetMatrix windows = sweep.windows(sweep.phases().front(), band, space.source);
        std::swap(windows.rows, windows.columns);
        multiply(windows, space.target, index == 0 ? &space.bias : nullptr, space.weight);
      }
      sweep.weight(bundle).unpack(space.weight);
    }
  };
  share_out(sweep, std::ssize(sweep.bundles()), threads, work);
}

}  // namespace

void forward(const Convolution& how, const Tensor& input, const Tensor& weight, const Tensor* bias,
             const Tensor& output, int threads) {
  require_fit(how, input, weight, output);
  const Sweep sweep(how, Direction::kForward, input, weight, output);
  if (bias == nullptr) return fill_target(sweep, nullptr, threads);
  if (!is_host_float64(*bias, 1) || bias->shape[0] != weight.shape[0])
    throw std::invalid_argument("a bias holds one float64 for each output channel, on the CPU");
  const Channels biases{static_cast<double*>(bias->data), bias->shape[0] / how.groups * bias->strides[0],
                        bias->strides[0]};
  fill_target(sweep, &biases, threads);
}

void input_gradient(const Convolution& how, const Tensor& output_gradient, const Tensor& weight,
                    const Tensor& gradient, int threads) {
  require_fit(how, gradient, weight, output_gradient);
  fill_target(Sweep(how, Direction::kBackward, output_gradient, weight, gradient), nullptr, threads);
}

void weight_gradient(const Convolution& how, const Tensor& output_gradient, const Tensor& input,
                     const Tensor& gradient, int threads) {
  require_fit(how, input, gradient, output_gradient);
  fill_weight(Sweep(how, Direction::kForward, input, gradient, output_gradient, threads), threads);
}

}  // namespace assay::numeric::convolution
