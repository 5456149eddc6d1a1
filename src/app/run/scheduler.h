// Decides which case starts next, and on which device. It starts nothing itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace assay::run {

struct Demand {
  double cost = 0;
  std::int64_t host_bytes = 0;
  std::int64_t device_bytes = 0;
  std::string device;
};

struct DeviceRoom {
  std::string type;
  int index = 0;
  std::int64_t bytes = 0;
  int cases = 0;
};

struct Room {
  int jobs = 1;
  std::int64_t host_bytes = 0;
  std::vector<DeviceRoom> devices;  // accelerators only
};

struct Admission {
  std::size_t id = 0;               // its place among the demands
  std::optional<int> device_index;  // none on the CPU
  bool is_retry = false;
};

// The costliest case that fits goes first, to the least busy device. A case that could never fit runs alone.
class Scheduler {
 public:
  Scheduler(std::vector<Demand> demands, Room room);

  // Nothing when no case can start now.
  std::optional<Admission> admit();
  // Frees what the case held. Returns whether any other case ran beside it.
  bool release(std::size_t id);
  // After all the others, and with none beside it.
  void retry_alone(std::size_t id) { retries_.push_back(id); }

  [[nodiscard]] bool done() const { return waiting_.empty() && retries_.empty() && running_.empty(); }

 private:
  struct Holding {
    DeviceRoom* device = nullptr;
    bool had_company = false;
  };

  DeviceRoom* best_device(const Demand& demand);
  Admission occupy(std::size_t id, bool is_retry);

  std::vector<Demand> demands_;
  Room room_;  // what is left
  std::deque<std::size_t> waiting_;
  std::deque<std::size_t> retries_;
  std::map<std::size_t, Holding> running_;
};

}  // namespace assay::run
