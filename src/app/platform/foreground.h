// Running the user's own command as if their shell had started it.
#pragma once

#include <functional>

#include "app/platform/command.h"

namespace assay::platform {

struct ForegroundExit {
  Exit exit;
  bool was_interrupted = false;  // by Ctrl-C, whatever the command made of that
};

// The command shares Assay's streams, terminal and process group, gets each signal that is sent to Assay
// alone, and is killed if Assay is. `on_tick` is called several times a second, and must not throw. Throws
// UserError when the program cannot be started.
ForegroundExit run_in_foreground(const Command& command, const std::function<void()>& on_tick);

// Between the folders of a variable such as PYTHONPATH.
char path_list_separator();

}  // namespace assay::platform
