#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

#include "app/platform/foreground.h"
#include "app/platform/system.h"
#include "core/user_error.h"

namespace assay::platform {
namespace {

constexpr std::array kForwardedSignals{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
constexpr int kForegroundTickMilliseconds = 100;

// Takes the signal if it is pending. It must be blocked.
bool take_pending(int signal) {
  sigset_t set{};
  sigpending(&set);
  if (sigismember(&set, signal) == 0) return false;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return sigwait(&set, &signal) == 0;
}

// Nothing tells a process whether a signal was sent to it or to its whole group, in which case the command
// has it already. So a second member of the group is asked. It also kills the command if Assay dies.
class Bystander {
 public:
  explicit Bystander(pid_t command) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0 || (pid_ = fork()) < 0) {
      const int error = errno;
      kill(command, SIGKILL);
      throw std::system_error(error, std::generic_category(), "fork");
    }
    socket_ = ends[pid_ == 0 ? 1 : 0];
    close(ends[pid_ == 0 ? 0 : 1]);
    if (pid_ != 0) return;
    for (char signal = 0; read(socket_, &signal, 1) == 1;) {
      const char has_it = take_pending(signal) ? 1 : 0;
      send(socket_, &has_it, 1, MSG_NOSIGNAL);
    }
    kill(command, SIGKILL);
    _exit(0);
  }
  ~Bystander() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    close(socket_);
  }
  Bystander(const Bystander&) = delete;
  Bystander& operator=(const Bystander&) = delete;

  [[nodiscard]] bool also_got(int signal) const {
    char byte = static_cast<char>(signal);
    return send(socket_, &byte, 1, MSG_NOSIGNAL) == 1 && read(socket_, &byte, 1) == 1 && byte == 1;
  }

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t spawn_with_mask(Command command, const sigset_t& mask) {
  command.environment.merge(environment());
  std::vector<std::string> variables;
  for (const auto& [name, value] : command.environment)
    variables.push_back(fmt::format("{}={}", name, value));
  posix_spawnattr_t attributes{};
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, command.arguments.front().c_str(), nullptr, &attributes,
                   null_terminated(command.arguments).data(), null_terminated(variables).data());
  posix_spawnattr_destroy(&attributes);
  if (error != 0) {
    throw UserError(fmt::format("cannot start {}: {}", command.arguments.front(),
                                std::generic_category().message(error)));
  }
  return pid;
}

}  // namespace

ForegroundExit run_in_foreground(const Command& command, const std::function<void()>& on_tick) {
  // They stay blocked afterwards too, so that a late one cannot keep the run from being saved.
  sigset_t forwarded{};
  sigset_t inherited{};
  sigemptyset(&forwarded);
  for (const int signal : kForwardedSignals) sigaddset(&forwarded, signal);
  sigprocmask(SIG_BLOCK, &forwarded, &inherited);
  std::signal(SIGCHLD, SIG_DFL);  // where it is ignored, a child leaves no exit status

  const pid_t child = spawn_with_mask(command, inherited);
  const Bystander bystander(child);
  ForegroundExit ended;
  int status = 0;
  for (bool is_running = true; is_running;) {
    poll(nullptr, 0, kForegroundTickMilliseconds);
    is_running = waitpid(child, &status, WNOHANG) == 0;
    for (const int signal : kForwardedSignals) {
      if (!take_pending(signal)) continue;
      ended.was_interrupted |= signal == SIGINT;
      if (!bystander.also_got(signal) && is_running) kill(child, signal);
    }
    if (is_running) on_tick();
  }
  ended.exit = WIFSIGNALED(status) ? Exit{.signal = WTERMSIG(status)} : Exit{.code = WEXITSTATUS(status)};
  return ended;
}

char path_list_separator() { return ':'; }

}  // namespace assay::platform
