// Running another program and waiting for it.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace assay::platform {

using Variables = std::map<std::string, std::string>;

struct Command {
  std::vector<std::string> arguments;  // the first is the program, looked up on PATH
  std::filesystem::path directory;     // empty: the current one
  Variables environment;               // on top of Assay's own
  bool verbatim = false;               // Windows: the arguments are already quoted
};

// `line` as the system's shell would run it.
Command shell_command(const std::string& line);

struct Exit {
  int code = 0;
  int signal = 0;  // the one that ended the process, if any

  [[nodiscard]] bool succeeded() const { return code == 0 && signal == 0; }
};

// "exited with code 3", "was killed by signal 11 (Segmentation fault)".
std::string describe(const Exit& exit);

struct WaitOptions {
  double timeout_seconds = 0;                     // 0: no limit
  std::string input;                              // the whole of its standard input
  std::function<void(std::string_view)> on_text;  // sees both streams as they arrive
};

struct Completed {
  Exit exit;
  bool timed_out = false;
  std::string output;  // of each stream, at least the last 32 MiB
  std::string errors;

  [[nodiscard]] bool succeeded() const { return exit.succeeded() && !timed_out; }
};

// The command and all that it starts end with this call, or with Assay. Throws UserError when the program
// cannot be started, and Interrupted (see interrupt.h) after Ctrl-C.
Completed run_command(const Command& command, const WaitOptions& options = {});

}  // namespace assay::platform
