#include "app/cli/commands.h"

namespace assay::cli {

void add_merge(CLI::App& /*app*/, int& /*exit_code*/) {}

}  // namespace assay::cli
