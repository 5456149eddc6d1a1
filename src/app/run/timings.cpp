#include "app/run/timings.h"

#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "app/formats/text_file.h"
#include "app/plan/cost.h"
#include "app/text/digest.h"
#include "core/explain/explain.h"
#include "core/results/json.h"
#include "core/user_error.h"

namespace assay::run {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Demand, cost, host_bytes, device_bytes)

namespace {

constexpr std::int64_t kGibibyte = std::int64_t{1} << 30;
constexpr std::int64_t kMoreThanAnyMemory = kGibibyte << 20;
constexpr double kUnmeasuredCost = 1e6;
// A device context, which the allocator's peak leaves out.
constexpr std::int64_t kDeviceContextBytes = kGibibyte;

std::string timing_key(const CaseRequest& request) {
  const Settings& settings = request.settings;
  return text::digest(fmt::format("{} {} {} {} {} {} {}", case_label(request.key), settings.batch_size,
                                  settings.size, settings.quantize, settings.backend, settings.optimizer,
                                  fmt::join(settings.checks, ",")));
}

Demand guessed_demand(const CaseRequest& request) {
  const CaseKey& key = request.key;
  const bool is_wide_llm = key.suite == "llm" && request.settings.size != "small";
  const int suite = key.suite == "huggingface" ? 4 : is_wide_llm ? 2 : 1;
  const std::int64_t tensors = (key.mode == "training" ? 3 : 1) * suite * kGibibyte;
  const bool on_host = key.device == "cpu";
  return {.cost = kUnmeasuredCost * plan::expected_cost(key),
          .host_bytes = kGibibyte + (on_host ? tensors : kGibibyte),
          .device_bytes = on_host ? 0 : kDeviceContextBytes + tensors};
}

}  // namespace

Timings::Timings(std::filesystem::path file) : file_(std::move(file)) {
  try {
    Json::parse(std::ifstream(file_)).get_to(measured_);
  } catch (const Json::exception&) {
    measured_.clear();
  }
}

Demand Timings::demand(const CaseRequest& request) const {
  const auto found = measured_.find(timing_key(request));
  Demand demand = found == measured_.end() ? guessed_demand(request) : found->second;
  demand.device = request.key.device;
  if (request.settings.large && request.key.suite == kOpsSuite) {
    // Its samples take whatever memory is free. Of another kind of device, that may be the host's.
    demand.device_bytes = kMoreThanAnyMemory;
    if (demand.device != "cuda" && demand.device != "xpu") demand.host_bytes = kMoreThanAnyMemory;
  }
  return demand;
}

void Timings::record(const CaseRequest& request, const CaseResult& result) {
  if (request.settings.large) return;  // it says nothing of the same case without them
  if (result.status != status::kPass && result.status != status::kFailAccuracy) return;
  measured_[timing_key(request)] = {
      .cost = result.seconds,
      .host_bytes = result.peak_host_bytes > 0 ? result.peak_host_bytes : guessed_demand(request).host_bytes,
      .device_bytes = result.peak_device_bytes > 0 ? result.peak_device_bytes + kDeviceContextBytes
                                                   : guessed_demand(request).device_bytes};
}

void Timings::save() const {
  try {
    replace_file(file_, Json(measured_).dump());
  } catch (const UserError&) {
    return;  // the next run guesses again
  }
}

}  // namespace assay::run
