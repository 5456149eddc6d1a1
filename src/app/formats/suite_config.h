// The user's copy of upstream's per-model overrides: the folder given as --suite-config.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "app/formats/text_file.h"
#include "core/results/case.h"

namespace assay {

// Default-constructed, it has no overrides and gives each suite's defaults.
class SuiteConfig {
 public:
  // Reads whichever the folder has of timm_models.yaml, torchbench.yaml, huggingface.yaml, skip.yaml, the
  // three *_models_list.txt and upstream's scripts. Throws UserError if it has none.
  static SuiteConfig read(const std::filesystem::path& folder);
  void add_yaml(const std::string& suite, const TextFile& file);
  // Upstream keeps a few lists in common.py and huggingface.py. They are read as text, never run.
  void add_script(const TextFile& file);

  // The folder's model list for a suite, if it has one.
  [[nodiscard]] std::optional<std::vector<std::string>> models(const std::string& suite) const;

  // The list that skips this case, such as "skip.device.cpu"; empty if none does.
  [[nodiscard]] std::string skipped_by(const CaseKey& key, const Settings& settings) const;

  // Sets upstream_rule, and the batch size where the configuration fixes or caps it. Call it last: the
  // tolerance depends on freezing and autotuning. A file model gets TorchBench's defaults.
  void apply(const CaseKey& key, Settings& settings) const;

  // `path` is dotted, as in "tolerance.even_higher".
  [[nodiscard]] bool lists(const CaseKey& key, std::string_view path) const;
  [[nodiscard]] std::optional<double> number(const CaseKey& key, std::string_view path) const;
  // `set` is a name in common.py, such as "BENCHMARK_USE_SGD".
  [[nodiscard]] bool script_lists(const CaseKey& key, std::string_view set) const;

 private:
  // Keyed by suite, then a dot, then the path.
  std::map<std::string, std::set<std::string>> lists_;
  std::map<std::string, double> numbers_;
  std::map<std::string, std::vector<std::string>> models_;
};

// The batch size of upstream's accuracy runs.
int upstream_batch_size(const std::string& suite);

}  // namespace assay
