#include "app/platform/foreground.h"
#include "core/user_error.h"

namespace assay::platform {

ForegroundExit run_in_foreground(const Command& /*command*/, const std::function<void()>& /*on_tick*/) {
  throw UserError("`assay exec` does not run on Windows; put `with assay.watch():` round the program there");
}

char path_list_separator() { return ';'; }

}  // namespace assay::platform
