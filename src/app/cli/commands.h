// Each function adds one subcommand, whose callback leaves its exit code in `exit_code`.
#pragma once

#include "app/exit_codes.h"
namespace CLI {
class App;
}

namespace assay::cli {

void add_run(CLI::App& app, int& exit_code);
void add_exec(CLI::App& app, int& exit_code);
void add_report(CLI::App& app, int& exit_code);
void add_explain(CLI::App& app, int& exit_code);
void add_repro(CLI::App& app, int& exit_code);
void add_bisect(CLI::App& app, int& exit_code);
void add_diff(CLI::App& app, int& exit_code);
void add_history(CLI::App& app, int& exit_code);
void add_import(CLI::App& app, int& exit_code);
void add_merge(CLI::App& app, int& exit_code);
void add_upstream(CLI::App& app, int& exit_code);
void add_compare(CLI::App& app, int& exit_code);
void add_env(CLI::App& app, int& exit_code);

}  // namespace assay::cli
