#include "app/formats/suite_config.h"

#include <fmt/core.h>
#include <re2/re2.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>

#include "app/formats/model_list.h"
#include "app/formats/scenario.h"
#include "app/formats/tolerance.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay {
namespace {

// Aliases can nest, or refer to themselves, so a small file can stand for an endless one.
constexpr int kMaxYamlDepth = 32;
constexpr int kMaxYamlNodes = 200'000;

struct YamlFlattener {
  const TextFile& file;
  std::map<std::string, std::set<std::string>>& lists;
  std::map<std::string, double>& numbers;
  int nodes = 0;

  void add(const YAML::Node& node, const std::string& path, int depth, bool in_list) {
    if (depth > kMaxYamlDepth || ++nodes > kMaxYamlNodes) {
      file.fail(node.Mark().line + 1,
                fmt::format("more than {} levels or {} entries", kMaxYamlDepth, kMaxYamlNodes));
    }
    if (node.IsSequence()) {
      for (const auto& item : node) add(item, path, depth + 1, true);
    } else if (node.IsMap()) {
      if (in_list)
        file.fail(node.Mark().line + 1, "expected a model's name in this list, found 'key: value'");
      for (const auto& entry : node) add(entry.second, path + "." + entry.first.Scalar(), depth + 1, false);
    } else if (node.IsScalar()) {
      double number = 0;
      if (!in_list && YAML::convert<double>::decode(node, number)) {
        if (!std::isfinite(number) || number <= 0 || number > 1e9) {
          file.fail(node.Mark().line + 1, fmt::format("{} is out of range", excerpt(node.Scalar())));
        }
        numbers[path] = number;
      } else {
        lists[path].insert(node.Scalar());
      }
    }
  }
};

#if defined(__aarch64__) || defined(_M_ARM64)
constexpr bool kHostIsArm = true;
#else
constexpr bool kHostIsArm = false;
#endif

}  // namespace

SuiteConfig SuiteConfig::read(const std::filesystem::path& folder) {
  if (!std::filesystem::is_directory(folder)) {
    throw UserError(fmt::format("--suite-config: {} is not a folder", folder.string()));
  }
  SuiteConfig config;
  bool found = false;
  const auto file_named = [&](const std::string& name) -> std::optional<TextFile> {
    if (!std::filesystem::exists(folder / name)) return std::nullopt;
    found = true;
    return read_text_file(folder / name, kMaxSettingsFileBytes);
  };
  for (const std::string& suite : kSuites) {
    if (const auto file = file_named(upstream_suite_name(suite) + ".yaml")) config.add_yaml(suite, *file);
    // Beside upstream's YAML, TorchBench's list holds batch sizes for a few models and selects nothing.
    if (suite == "torchbench" && std::filesystem::exists(folder / "torchbench.yaml")) continue;
    if (const auto file = file_named(suite + "_models_list.txt")) {
      for (const ListedModel& model : read_model_list(*file)) config.models_[suite].push_back(model.name);
    }
  }
  if (const auto file = file_named("skip.yaml")) config.add_yaml("priority", *file);
  for (const char* script : {"common.py", "huggingface.py"}) {
    if (const auto file = file_named(script)) config.add_script(*file);
  }
  if (!found) {
    throw UserError(fmt::format(
        "--suite-config: {} has none of timm_models.yaml, torchbench.yaml, huggingface.yaml, skip.yaml and "
        "*_models_list.txt",
        folder.string()));
  }
  return config;
}

void SuiteConfig::add_yaml(const std::string& suite, const TextFile& file) {
  try {
    const YAML::Node root = YAML::Load(file.text);
    if (!root.IsMap() && !root.IsNull()) file.fail(1, "expected keys such as 'skip:' and 'tolerance:'");
    YamlFlattener{file, lists_, numbers_}.add(root, suite, 0, false);
  } catch (const YAML::Exception& error) {
    // That is all that yaml-cpp says when it reaches its own limit of depth.
    const bool is_too_deep = error.msg == YAML::ErrorMsg::BAD_FILE;
    file.fail(std::max(error.mark.line, 0) + 1,
              is_too_deep ? fmt::format("more than {} levels", kMaxYamlDepth) : excerpt(error.msg));
  }
}

void SuiteConfig::add_script(const TextFile& file) {
  static const RE2 kComment("#.*");
  static const RE2 kSet(R"((?m)^([A-Z_]+) = \{([^}]*)\})");
  static const RE2 kMultiplierList(
      R"(def use_larger_multiplier_for_smaller_tensor.*\s*return name in \[([^\]]*)\])");
  std::string code = file.text;
  RE2::GlobalReplace(&code, kComment, "");
  const auto add = [&](const std::string& path, std::string_view names) {
    for (const std::string_view name : split_on(names, "\"',\n")) lists_[path].emplace(name);
  };
  std::string set;
  std::string names;
  for (re2::StringPiece rest(code); RE2::FindAndConsume(&rest, kSet, &set, &names);)
    add("script." + set, names);
  if (RE2::PartialMatch(code, kMultiplierList, &names))
    add("huggingface.require_larger_multiplier_for_smaller_tensor", names);
}

bool SuiteConfig::script_lists(const CaseKey& key, std::string_view set) const {
  return lists({.suite = "script", .model = key.model}, set);
}

std::optional<std::vector<std::string>> SuiteConfig::models(const std::string& suite) const {
  const auto found = models_.find(suite);
  return found == models_.end() ? std::nullopt : std::optional(found->second);
}

std::string SuiteConfig::skipped_by(const CaseKey& key, const Settings& settings) const {
  std::vector<std::string> paths{"skip.all", "skip.device." + key.device, "skip.multiprocess"};
  if (kHostIsArm && key.device == "cpu") paths.emplace_back("skip.device.cpu_aarch64");
  if (key.mode == "training") paths.emplace_back("skip.test.training");
  if (settings.freezing) paths.push_back("skip.freezing." + key.device);
  if (settings.export_mode == "aot_inductor") {
    paths.insert(paths.end(), {"skip.control_flow", "skip.export_not_supported"});
  }
  for (const std::string& path : paths) {
    if (lists(key, path)) return path;
  }
  const std::string by_priority = fmt::format("skip.{}.accuracy.{}", key.suite, key.mode);
  return lists({.suite = "priority", .model = key.model}, by_priority) ? by_priority : "";
}

void SuiteConfig::apply(const CaseKey& key, Settings& settings) const {
  settings.upstream_rule = upstream_rule_for(*this, key, settings);
  if (lists(key, "dont_change_batch_size")) {
    settings.batch_size = static_cast<int>(number(key, "batch_size." + key.mode).value_or(0));
  }
  if (const auto most = number(key, "accuracy.max_batch_size")) {
    const int asked = settings.batch_size > 0 ? settings.batch_size : upstream_batch_size(key.suite);
    settings.batch_size = std::min(asked, static_cast<int>(*most));
  }
}

bool SuiteConfig::lists(const CaseKey& key, std::string_view path) const {
  const auto found = lists_.find(fmt::format("{}.{}", key.suite, path));
  return found != lists_.end() && found->second.contains(key.model);
}

std::optional<double> SuiteConfig::number(const CaseKey& key, std::string_view path) const {
  const auto found = numbers_.find(fmt::format("{}.{}.{}", key.suite, path, key.model));
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

int upstream_batch_size(const std::string& suite) {
  if (suite == "timm") return 8;
  return suite == "huggingface" ? 1 : 4;
}

}  // namespace assay
