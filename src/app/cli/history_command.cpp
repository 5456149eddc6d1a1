#include "app/cli/commands.h"

namespace assay::cli {

void add_history(CLI::App& /*app*/, int& /*exit_code*/) {}

}  // namespace assay::cli
