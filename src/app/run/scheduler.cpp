#include "app/run/scheduler.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

namespace assay::run {

Scheduler::Scheduler(std::vector<Demand> demands, Room room)
    : demands_(std::move(demands)), room_(std::move(room)), waiting_(demands_.size()) {
  std::iota(waiting_.begin(), waiting_.end(), 0);
  std::ranges::stable_sort(waiting_, std::greater(), [this](std::size_t id) { return demands_[id].cost; });
}

std::optional<Admission> Scheduler::admit() {
  if (running_.empty() && waiting_.empty() && !retries_.empty()) {
    const auto id = retries_.front();
    retries_.pop_front();
    return occupy(id, true);
  }
  if (std::cmp_greater_equal(running_.size(), room_.jobs)) return std::nullopt;
  const auto next = std::ranges::find_if(waiting_, [this](std::size_t id) {
    const Demand& demand = demands_[id];
    const DeviceRoom* device = best_device(demand);
    return (running_.empty() || demand.host_bytes <= room_.host_bytes) &&
           (device == nullptr || device->cases == 0 || demand.device_bytes <= device->bytes);
  });
  if (next == waiting_.end()) return std::nullopt;
  const auto id = *next;
  waiting_.erase(next);
  return occupy(id, false);
}

bool Scheduler::release(std::size_t id) {
  const Holding holding = running_.extract(id).mapped();
  room_.host_bytes += demands_[id].host_bytes;
  if (holding.device != nullptr) {
    holding.device->bytes += demands_[id].device_bytes;
    --holding.device->cases;
  }
  return holding.had_company;
}

DeviceRoom* Scheduler::best_device(const Demand& demand) {
  const auto rank = [&](const DeviceRoom& device) {
    return std::tuple(device.bytes < demand.device_bytes, device.cases, -device.bytes);
  };
  DeviceRoom* best = nullptr;
  for (auto& device : room_.devices) {
    if (device.type == demand.device && (best == nullptr || rank(device) < rank(*best))) best = &device;
  }
  return best;
}

Admission Scheduler::occupy(std::size_t id, bool is_retry) {
  DeviceRoom* device = best_device(demands_[id]);
  for (auto& [other, holding] : running_) holding.had_company = true;
  const Holding holding{.device = device, .had_company = !running_.empty()};
  running_[id] = holding;
  room_.host_bytes -= demands_[id].host_bytes;
  if (device == nullptr) return {.id = id, .is_retry = is_retry};
  device->bytes -= demands_[id].device_bytes;
  ++device->cases;
  return {.id = id, .device_index = device->index, .is_retry = is_retry};
}

}  // namespace assay::run
