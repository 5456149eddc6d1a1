#include "app/platform/command.h"

#include "app/platform/interrupt.h"
#include "app/platform/process.h"

namespace assay::platform {
namespace {

constexpr std::size_t kCapturedBytes = std::size_t{32} << 20;

TextHandler capture_into(std::string& captured, const WaitOptions& options) {
  return [&captured, &options](std::string_view text) {
    captured += text;
    if (captured.size() > 2 * kCapturedBytes) captured.erase(0, captured.size() - kCapturedBytes);
    if (options.on_text) options.on_text(text);
  };
}

}  // namespace

Completed run_command(const Command& command, const WaitOptions& options) {
  Completed completed;
  EventLoop loop;
  Process process(loop, capture_into(completed.output, options), capture_into(completed.errors, options));
  process.spawn(command);
  process.finish_input(options.input);
  const Stopwatch running;
  while (!process.finished()) {
    loop.wait();
    throw_if_interrupted();
    if (options.timeout_seconds > 0 && running.seconds() > options.timeout_seconds && !process.exit()) {
      completed.timed_out = true;
      process.kill();
    }
  }
  completed.exit = process.exit().value_or(Exit{});
  return completed;
}

}  // namespace assay::platform
