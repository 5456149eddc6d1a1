#include "app/run/stored_code.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <fstream>

#include "app/store/store.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::run {
namespace {

// By SQLite's application id, since another program may have a file of that name.
bool holds_assays_database(const std::filesystem::path& folder) {
  constexpr std::streamoff kApplicationIdOffset = 68;
  if (std::error_code unreadable; !is_regular_file(folder / Store::kFileName, unreadable)) return false;
  std::string id(4, ' ');
  std::ifstream(folder / Store::kFileName, std::ios::binary)
      .seekg(kApplicationIdOffset)
      .read(id.data(), std::ssize(id));
  return id == "Assy";
}

}  // namespace

std::optional<std::filesystem::path> run_folder_around(const std::filesystem::path& path) {
  std::error_code missing;
  const auto behind_links = canonical(path, missing);
  if (missing) return std::nullopt;
  for (const auto& spelling : {behind_links, absolute(path).lexically_normal()}) {
    std::filesystem::path folder;
    for (const auto& part : spelling) {
      if (holds_assays_database(folder /= part)) return folder;
    }
  }
  return std::nullopt;
}

std::vector<std::string> code_named_in(const Settings& settings) {
  std::vector<std::string> named{settings.model_file, settings.torchbench_dir};
  named.insert(named.end(), settings.preloads.begin(), settings.preloads.end());
  named.insert(named.end(), settings.inductor_options.begin(), settings.inductor_options.end());
  return named;
}

std::vector<std::string> code_named_in(const platform::Variables& variables) {
  static const RE2 kNamesFolders("PATH|HOME|DIR|BASE|ROOT");
  std::vector<std::string> named;
  for (const auto& [name, value] : variables) {
    named.push_back(value);
    if (!RE2::PartialMatch(name, kNamesFolders)) continue;
    for (const std::string_view folder : split_on(value, ":;"))
      named.push_back(std::filesystem::absolute(folder).string());
  }
  return named;
}

void refuse_stored_code(const std::vector<std::string>& named) {
  for (const std::string_view text : named) {
    std::vector<std::string_view> paths{text, text.substr(0, text.rfind(':'))};
    for (const char* separators : {":;", "=\"'", ":;, =\"'"})
      std::ranges::copy(split_on(text, separators), std::back_inserter(paths));
    for (const std::string_view path : paths) {
      // A bare word, as in CHANNEL=nightly, may be a run's name by chance.
      const auto run = std::filesystem::path(path).has_parent_path() ? run_folder_around(path) : std::nullopt;
      if (!run) continue;
      throw UserError(fmt::format("{} lies in the run {}, and nothing inside a run folder is ever executed",
                                  printable_line(path), printable_line(run->string())));
    }
  }
}

}  // namespace assay::run
