// Child processes that run side by side, on one thread.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "app/platform/command.h"
#include "app/platform/stopwatch.h"

struct uv_loop_s;
struct uv_timer_s;

namespace assay::platform {

using TextHandler = std::function<void(std::string_view)>;

// Must outlive its processes.
class EventLoop {
 public:
  EventLoop();
  ~EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;

  // Calls the handlers of whatever happens within a tenth of a second, and passes on what they throw.
  void wait();

 private:
  friend class Process;
  std::unique_ptr<uv_loop_s> loop_;
  std::unique_ptr<uv_timer_s> tick_;
  std::exception_ptr thrown_;
};

// A child in a process group of its own. The group is killed when the child exits, when this object is
// destroyed and when Assay dies.
class Process {
 public:
  Process(EventLoop& loop, TextHandler on_output, TextHandler on_errors);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // Throws UserError when the program cannot be started.
  void spawn(const Command& command);

  // The other way to start: hands the three standard streams to `server` over its standard input, and returns
  // whether it took them. The server forks, so only it can tell the caller of the child's pid and exit.
  bool fork_from(Process& server);
  void adopt(int pid);
  void mark_exited(Exit exit);

  // Writes `text` to its standard input, once it has read what was sent before.
  void send_input(std::string text);
  // The same, and then closes that.
  void finish_input(std::string text);
  void kill();

  // Its group is known and has not been killed.
  [[nodiscard]] bool is_guarded() const;
  [[nodiscard]] std::optional<Exit> exit() const;
  [[nodiscard]] bool output_ended() const;
  // It has exited and what it wrote has been read.
  [[nodiscard]] bool finished() const;

 private:
  struct State;
  State* state_;  // frees itself once libuv has closed its handles
};

}  // namespace assay::platform
