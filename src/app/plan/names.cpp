#include "app/plan/names.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>

#include "app/formats/scenario.h"
#include "app/plan/suites.h"
#include "app/text/nearest.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::plan {
namespace {

namespace fs = std::filesystem;

// "fp16" and "eval" are nearest in spelling to what they do not mean.
std::string checked_list_item(const std::string& kind, std::string_view word,
                              const std::vector<std::string>& valid) {
  const std::string meant = dtype_named(word) + mode_named(word);
  return checked_name(kind, std::string(word),
                      std::ranges::count(valid, meant) > 0 ? std::vector{meant} : valid);
}

// `valid` holds the names that "all" leaves out.
std::vector<std::string> checked_names(const std::string& kind, const std::vector<std::string>& lists,
                                       const std::vector<std::string>& all,
                                       std::vector<std::string> valid = {}) {
  valid.insert(valid.begin(), all.begin(), all.end());
  std::vector<std::string> names;
  for (const auto& list : lists) {
    const auto words = split_on(list, ",; ");
    if (words.empty()) throw UserError(fmt::format("the list of {}s is empty", kind));
    for (const auto word : words) {
      if (lowercase(word) == "all") {
        names.insert(names.end(), all.begin(), all.end());
      } else {
        names.push_back(checked_list_item(kind, word, valid));
      }
    }
  }
  std::vector<std::string> distinct;
  for (const auto& name : names) {
    if (std::ranges::find(distinct, name) == distinct.end()) distinct.push_back(name);
  }
  return distinct;
}

// Its name and what follows it, if `typed` names a Python file.
bool split_model_file(const std::string& typed, std::string& file, std::string& builder) {
  static const RE2 kModelFile(R"((?is)(.+\.py)((?::[^:/\\]*)?))", RE2::Latin1);
  return RE2::FullMatch(typed, kModelFile, &file, &builder);
}

std::string existing_python_file(const std::string& kind, const fs::path& file) {
  std::error_code unreadable;
  if (fs::is_regular_file(file, unreadable)) return fs::absolute(file).string();
  std::vector<std::string> others;
  for (const auto& entry :
       fs::directory_iterator(file.has_parent_path() ? file.parent_path() : ".", unreadable)) {
    if (entry.path().extension() != ".py" || !entry.is_regular_file(unreadable)) continue;
    others.push_back((file.parent_path() / entry.path().filename()).string());
  }
  const auto hint =
      others.empty() ? "" : fmt::format("; did you mean '{}'?", text::nearest(file.string(), others));
  throw UserError(fmt::format("no such {} file: {}{}", kind, file.string(), hint));
}

}  // namespace

std::vector<std::string> checked_dtypes(const std::vector<std::string>& lists) {
  return checked_names("dtype", lists, {"float32", "float16", "bfloat16", "amp_bf16", "amp_fp16"});
}

std::vector<std::string> checked_op_dtypes(const std::vector<std::string>& lists) {
  return checked_names("dtype", lists, kOpDtypes, {"amp_bf16", "amp_fp16"});
}

std::vector<std::string> checked_modes(const std::vector<std::string>& lists) {
  return checked_names("mode", lists, {"inference", "training"});
}

std::vector<std::string> checked_checks(const std::vector<std::string>& lists) {
  const auto all = Settings().checks;
  const auto chosen = checked_names("check", lists, all);
  auto in_order = all;
  std::erase_if(in_order,
                [&](const auto& check) { return std::ranges::find(chosen, check) == chosen.end(); });
  return chosen.empty() ? all : in_order;
}

std::string checked_name(const std::string& kind, const std::string& typed,
                         const std::vector<std::string>& valid) {
  auto name = lowercase(trimmed(typed));
  if (std::ranges::find(valid, name) == valid.end()) throw UserError(text::unknown_name(kind, typed, valid));
  return name;
}

CaseKey parse_model(const std::string& typed) {
  std::string file;
  std::string builder;
  if (split_model_file(typed, file, builder)) return {.suite = "file", .model = typed};
  const auto colon = typed.find(':');
  if (colon == std::string::npos) return {.model = typed};
  return {.suite = checked_suite(typed.substr(0, colon)),
          .model = std::string(trimmed(typed.substr(colon + 1)))};
}

std::string absolute_model_file(const std::string& typed) {
  std::string file = typed;
  std::string builder;
  split_model_file(typed, file, builder);
  if (builder == ":") throw UserError(fmt::format("'{}' names no builder after its colon", typed));
  return existing_python_file("model", file) + builder;
}

std::string absolute_model_folder(const std::string& name) {
  const fs::path path(name);
  const bool is_path = name.starts_with('.') || path.is_absolute();
  if (!is_path && !path.has_parent_path()) return "";
  if (std::error_code unreadable; fs::is_directory(path, unreadable)) {
    return fs::absolute(path).lexically_normal().string();
  }
  if (is_path) throw UserError(fmt::format("no such model folder: {}", name));
  return "";
}

std::string checked_preload(const std::string& typed) {
  const bool is_file = typed.ends_with(".py") || fs::path(typed).has_parent_path();
  return is_file ? existing_python_file("preload", typed) : typed;
}

}  // namespace assay::plan
