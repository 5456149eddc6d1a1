#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "app/cli/commands.h"
#include "app/cluster/merge.h"
#include "core/explain/explain.h"

namespace assay::cli {

void add_merge(CLI::App& app, int& /*exit_code*/) {
  auto* command = app.add_subcommand("merge", "Join shards, or other runs of one stack, into one run");
  auto options = std::make_shared<cluster::MergeOptions>();
  command->add_option("RUN", options->runs, "The runs to join")->required();
  command->add_option("-o,--out", options->out, "The new run")->required()->type_name("RUN");
  command->add_flag("--allow-missing", options->allow_missing,
                    "Record the cases of missing shards as not_run");
  command->footer(
      "Examples:\n  assay merge shard-1 shard-2 shard-3 --out RUN\n  assay report RUN --expect expected.csv");
  command->callback([options] {
    const auto merged = cluster::merge_runs(*options);
    if (!merged.missing.empty()) fmt::print("{}\n", merged.missing);
    fmt::print("Merged {} into {}{}\n", counted(merged.cases, "case"), options->out.string(),
               merged.not_run > 0 ? fmt::format("; {} did not run", merged.not_run) : "");
  });
}

}  // namespace assay::cli
