#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <set>
#include <string>
#include <system_error>

#include "app/platform/process_group.h"

namespace assay::platform {
namespace {

// No handler runs on SIGKILL, so a second process does the killing. It reads the live groups, a line at each
// change, from a pipe that only Assay holds open, and kills the last ones when that pipe closes.
class Guardian {
 public:
  static Guardian& instance() {
    static Guardian guardian;
    return guardian;
  }

  void watch(pid_t group) {
    groups_.insert(group);
    tell();
  }

  void forget(pid_t group) {
    groups_.erase(group);
    tell();
  }

 private:
  Guardian() {
    std::array<uv_file, 2> ends{};
    if (const int status = uv_pipe(ends.data(), 0, 0); status < 0) {
      throw std::system_error(-status, std::generic_category(), "pipe");
    }
    pipe_ = ends[1];

    posix_spawn_file_actions_t files{};
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[0], STDIN_FILENO);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    posix_spawnattr_t attributes{};
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);  // out of reach of signals to Assay's group

    std::string shell = "/bin/sh";
    std::string flag = "-c";
    std::string script =
        "trap '' HUP INT TERM; while read -r line; do groups=$line; done; "
        "for group in $groups; do kill -s KILL -- -$group; done";
    const std::array<char*, 4> arguments{shell.data(), flag.data(), script.data(), nullptr};
    const std::array<char*, 1> no_variables{nullptr};
    pid_t pid = 0;
    const int error =
        posix_spawn(&pid, shell.c_str(), &files, &attributes, arguments.data(), no_variables.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    close(ends[0]);
    if (error != 0) throw std::system_error(error, std::generic_category(), shell);
  }

  // If the guardian is gone, groups still end with their objects.
  void tell() const {
    const auto line = fmt::format("{}\n", fmt::join(groups_, " "));
    while (write(pipe_, line.data(), line.size()) < 0 && errno == EINTR) {
    }
  }

  int pipe_ = -1;
  std::set<pid_t> groups_;
};

}  // namespace

unsigned ProcessGroup::spawn_flags() {
  Guardian::instance();  // before there is a child to lose
  return UV_PROCESS_DETACHED;
}

ProcessGroup::ProcessGroup(int leader) : id_(leader) { Guardian::instance().watch(leader); }

ProcessGroup::~ProcessGroup() {
  killpg(static_cast<pid_t>(id_), SIGKILL);
  Guardian::instance().forget(static_cast<pid_t>(id_));
}

bool hand_over_streams(uv_pipe_s& socket, const std::array<int, 3>& descriptors) {
  char byte = 0;
  iovec payload{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptors)> control{};
  msghdr message{};
  message.msg_iov = &payload;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(sizeof descriptors);
  std::memcpy(CMSG_DATA(header), descriptors.data(), sizeof descriptors);

  uv_os_fd_t descriptor = -1;
  uv_fileno(reinterpret_cast<uv_handle_t*>(&socket), &descriptor);
  // The socket holds only a few hundred requests that the server has yet to fork for.
  constexpr int kPatienceMilliseconds = 60000;
  pollfd room{.fd = descriptor, .events = POLLOUT};
  poll(&room, 1, kPatienceMilliseconds);
  const bool sent = sendmsg(descriptor, &message, 0) == 1;
  for (const int each : descriptors) close(each);
  return sent;
}

void prepare_to_supervise() {
  constexpr rlim_t kOpenFilesWanted = 8192;
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < kOpenFilesWanted) {
    files.rlim_cur = std::min(kOpenFilesWanted, files.rlim_max);
    setrlimit(RLIMIT_NOFILE, &files);
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace assay::platform
