#include <io.h>
#include <uv.h>
#include <windows.h>

#include <system_error>

#include "app/platform/process_group.h"

namespace assay::platform {

unsigned ProcessGroup::spawn_flags() { return UV_PROCESS_WINDOWS_HIDE; }

// Only Assay holds the job's handle, so Windows kills the job's processes when Assay dies.
ProcessGroup::ProcessGroup(int leader) {
  HANDLE job = CreateJobObjectW(nullptr, nullptr);
  if (job == nullptr)
    throw std::system_error(static_cast<int>(GetLastError()), std::system_category(), "job");
  id_ = reinterpret_cast<std::intptr_t>(job);
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags =
      JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
  SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
  // This fails only if the leader has already exited.
  if (HANDLE process =
          OpenProcess(PROCESS_SET_QUOTA | PROCESS_TERMINATE, FALSE, static_cast<DWORD>(leader))) {
    AssignProcessToJobObject(job, process);
    CloseHandle(process);
  }
}

ProcessGroup::~ProcessGroup() {
  auto* job = reinterpret_cast<HANDLE>(id_);
  TerminateJobObject(job, 1);
  CloseHandle(job);
}

// Windows has no fork, so no server can take them.
bool hand_over_streams(uv_pipe_s& /*socket*/, const std::array<int, 3>& descriptors) {
  for (const int each : descriptors) _close(each);
  return false;
}

// Windows needs nothing.
void prepare_to_supervise() {}

}  // namespace assay::platform
