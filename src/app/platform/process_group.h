// What Process needs of the operating system beyond libuv.
#pragma once

#include <array>
#include <cstdint>

struct uv_pipe_s;

namespace assay::platform {

// A child and its descendants. They are killed when this object is destroyed, or when Assay dies in any way.
class ProcessGroup {
 public:
  // The libuv flags to start the leader with.
  static unsigned spawn_flags();

  explicit ProcessGroup(int leader);
  ~ProcessGroup();
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;

 private:
  std::intptr_t id_;  // a process group, or a job object
};

// Sends three file descriptors to the process at the other end of `socket`, and closes them here.
bool hand_over_streams(uv_pipe_s& socket, const std::array<int, 3>& descriptors);

// Lets Assay hold the pipes of hundreds of children, and makes a closed pipe or a file size limit fail a
// write instead of ending it.
void prepare_to_supervise();

}  // namespace assay::platform
