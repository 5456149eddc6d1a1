#include "app/platform/process.h"

#include <fmt/core.h>
#include <uv.h>

#include <array>
#include <utility>
#include <vector>

#include "app/platform/process_group.h"
#include "app/platform/system.h"
#include "core/user_error.h"

namespace assay::platform {
namespace {

constexpr int kTickMilliseconds = 100;
// A process that left the group can hold the pipes open for ever.
constexpr double kDrainSeconds = 2;

template <typename Handle>
uv_handle_t* as_handle(Handle& handle) {
  return reinterpret_cast<uv_handle_t*>(&handle);
}

uv_stream_t* as_stream(uv_pipe_t& pipe) { return reinterpret_cast<uv_stream_t*>(&pipe); }

void check_uv(int status, std::string_view what) {
  if (status < 0) throw UserError(fmt::format("cannot {}: {}", what, uv_strerror(status)));
}

std::vector<char*> as_c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (auto& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_block(Variables variables) {
  variables.merge(environment());
  std::vector<std::string> block;
  block.reserve(variables.size());
  for (const auto& [name, value] : variables) block.push_back(fmt::format("{}={}", name, value));
  return block;
}

}  // namespace

EventLoop::EventLoop() : loop_(std::make_unique<uv_loop_t>()), tick_(std::make_unique<uv_timer_t>()) {
  prepare_to_supervise();
  check_uv(uv_loop_init(loop_.get()), "start an event loop");
  uv_timer_init(loop_.get(), tick_.get());
  const auto wake = [](uv_timer_t* /*timer*/) {};
  uv_timer_start(tick_.get(), wake, kTickMilliseconds, kTickMilliseconds);
}

EventLoop::~EventLoop() {
  uv_close(as_handle(*tick_), nullptr);
  uv_run(loop_.get(), UV_RUN_DEFAULT);  // until the killed children have been reaped
  uv_loop_close(loop_.get());
}

void EventLoop::wait() {
  uv_run(loop_.get(), UV_RUN_ONCE);
  if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
}

struct Process::State {
  EventLoop* loop = nullptr;
  std::array<uv_pipe_t, 3> pipes{};  // by file descriptor
  std::array<TextHandler, 3> handlers;
  std::array<bool, 3> ended{};
  std::array<char, 65536> buffer{};
  std::string input;
  uv_write_t input_request{};
  uv_process_t process{};
  std::optional<ProcessGroup> group;
  std::optional<Exit> exit;
  Stopwatch since_exit;
  int holders = 1;  // the Process, and each handle until it is closed

  template <typename Handle>
  static State& of(Handle* handle) {
    return *static_cast<State*>(handle->data);
  }

  void hold(uv_handle_t* handle) {
    handle->data = this;
    ++holders;
  }

  void release() {
    if (--holders == 0) delete this;
  }

  static void close(uv_handle_t* handle) {
    if (uv_is_closing(handle) == 0) uv_close(handle, [](uv_handle_t* closed) { of(closed).release(); });
  }

  void exited(Exit how) {
    exit = how;
    since_exit = {};
    group.reset();
  }

  static void on_read(uv_stream_t* stream, ssize_t size, const uv_buf_t* bytes) {
    State& state = of(stream);
    const std::size_t index = stream == as_stream(state.pipes[1]) ? 1 : 2;
    if (size < 0) {
      state.ended.at(index) = true;
      uv_read_stop(stream);
      return;
    }
    try {
      state.handlers.at(index)({bytes->base, static_cast<std::size_t>(size)});
    } catch (...) {  // it must not unwind through C
      state.loop->thrown_ = std::current_exception();
    }
  }

  // A child that does not read its input shows that by how it exits.
  void write(std::string text, uv_write_cb written) {
    input = std::move(text);
    const auto bytes = uv_buf_init(input.data(), static_cast<unsigned>(input.size()));
    uv_write(&input_request, as_stream(pipes[0]), &bytes, 1, written);
  }

  void start_reading() {
    const auto lend_buffer = [](uv_handle_t* handle, std::size_t /*wanted*/, uv_buf_t* lent) {
      auto& bytes = of(handle).buffer;
      *lent = uv_buf_init(bytes.data(), static_cast<unsigned>(bytes.size()));
    };
    uv_read_start(as_stream(pipes[1]), lend_buffer, on_read);
    uv_read_start(as_stream(pipes[2]), lend_buffer, on_read);
  }
};

Process::Process(EventLoop& loop, TextHandler on_output, TextHandler on_errors) : state_(new State) {
  state_->loop = &loop;
  state_->handlers = {nullptr, std::move(on_output), std::move(on_errors)};
  for (auto& pipe : state_->pipes) {
    uv_pipe_init(loop.loop_.get(), &pipe, 0);
    state_->hold(as_handle(pipe));
  }
}

Process::~Process() {
  state_->group.reset();
  for (auto& pipe : state_->pipes) State::close(as_handle(pipe));
  state_->release();
}

void Process::spawn(const Command& command) {
  auto arguments = command.arguments;
  auto variables = environment_block(command.environment);
  auto argument_pointers = as_c_strings(arguments);
  auto variable_pointers = as_c_strings(variables);
  const auto directory = command.directory.string();
  std::array<uv_stdio_container_t, 3> streams{};
  for (std::size_t i = 0; i < streams.size(); ++i) {
    streams.at(i).flags =
        static_cast<uv_stdio_flags>(UV_CREATE_PIPE | (i == 0 ? UV_READABLE_PIPE : UV_WRITABLE_PIPE));
    streams.at(i).data.stream = as_stream(state_->pipes.at(i));
  }

  uv_process_options_t options{};
  options.file = argument_pointers.front();
  options.args = argument_pointers.data();
  options.env = variable_pointers.data();
  options.cwd = directory.empty() ? nullptr : directory.c_str();
  options.flags =
      ProcessGroup::spawn_flags() | (command.verbatim ? UV_PROCESS_WINDOWS_VERBATIM_ARGUMENTS : 0);
  options.stdio_count = static_cast<int>(streams.size());
  options.stdio = streams.data();
  options.exit_cb = [](uv_process_t* process, std::int64_t code, int signal) {
    State::of(process).exited({static_cast<int>(code), signal});
    State::close(as_handle(*process));
  };

  const int status = uv_spawn(state_->loop->loop_.get(), &state_->process, &options);
  state_->hold(as_handle(state_->process));
  if (status < 0) State::close(as_handle(state_->process));
  check_uv(status, fmt::format("run '{}'", arguments.at(0)));
  adopt(state_->process.pid);
  state_->start_reading();
}

bool Process::fork_from(Process& server) {
  std::array<int, 3> theirs{};
  for (std::size_t i = 0; i < theirs.size(); ++i) {
    std::array<uv_file, 2> ends{};  // read, write
    check_uv(uv_pipe(ends.data(), 0, 0), "open a pipe");
    theirs.at(i) = ends.at(i == 0 ? 0 : 1);
    check_uv(uv_pipe_open(&state_->pipes.at(i), ends.at(i == 0 ? 1 : 0)), "open a pipe");
  }
  state_->start_reading();
  return hand_over_streams(server.state_->pipes[0], theirs);
}

void Process::adopt(int pid) { state_->group.emplace(pid); }

void Process::mark_exited(Exit exit) { state_->exited(exit); }

void Process::send_input(std::string text) { state_->write(std::move(text), nullptr); }

void Process::finish_input(std::string text) {
  state_->write(std::move(text),
                [](uv_write_t* request, int /*status*/) { State::close(as_handle(*request->handle)); });
}

void Process::kill() { state_->group.reset(); }

bool Process::is_guarded() const { return state_->group.has_value(); }

std::optional<Exit> Process::exit() const { return state_->exit; }

bool Process::output_ended() const { return state_->ended[1]; }

bool Process::finished() const {
  return state_->exit &&
         ((output_ended() && state_->ended[2]) || state_->since_exit.seconds() > kDrainSeconds);
}

}  // namespace assay::platform
