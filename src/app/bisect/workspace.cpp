#include "app/bisect/workspace.h"

#include <fmt/format.h>

#include <fstream>

#include "app/platform/system.h"
#include "app/text/digest.h"
#include "app/text/quote.h"
#include "core/user_error.h"

namespace assay::bisect {
namespace {

namespace fs = std::filesystem;

constexpr const char* kBisectLockName = "bisect.lock";
constexpr const char* kModulePath = "PYTHONPATH";

std::string identity_of(const History& history, const Options& options) {
  const std::vector<Mark> ends{{history.bad_end(), Verdict::kBad}, {history.good_end(), Verdict::kGood}};
  std::vector<std::string> words = history.suspects(ends);
  words.insert(words.end(), {history.good_end(), history.working_tree().string(), fs::current_path().string(),
                             options.build, options.cause});
  words.insert(words.end(), options.run_arguments.begin(), options.run_arguments.end());
  return text::digest(text::shell_join(words));
}

// The run's arguments, and last the inherited module path, which may lead into the repository as well.
std::vector<std::string> words_with_paths(const Options& options) {
  std::vector<std::string> words = options.run_arguments;
  words.push_back(platform::environment_variable(kModulePath));
  return words;
}

}  // namespace

Workspace::Workspace(History& history, const Options& options)
    : history_(history),
      options_(options),
      identity_(identity_of(history, options)),
      folder_(fs::absolute(options.folder.empty()
                               ? platform::user_cache_folder() / "assay" / "bisect" / identity_
                               : options.folder)),
      paths_(history.working_tree(), checkout()) {
  if (fs::exists(folder_) && !fs::exists(folder_ / kBisectLockName) &&
      !(fs::is_directory(folder_) && fs::is_empty(folder_))) {
    throw UserError(fmt::format("--out {} is neither empty nor a bisection's folder", folder_.string()));
  }
  fs::create_directories(folder_);
  if (!lock_.emplace(folder_ / kBisectLockName).held())
    throw UserError("another bisection is running in " + folder_.string());
  if (!options.restart) journal_ = read_journal(folder_);
  if (!journal_.identity.empty() && !journal_.finished) {
    if (journal_.identity == identity_) return;
    throw UserError(fmt::format(
        "{} holds an unfinished bisection with other arguments; --restart discards it", folder_.string()));
  }
  remove_builds();
  fs::remove_all(folder_ / "logs");
  journal_ = {.identity = identity_};
  save();
}

std::string Workspace::build(const std::string& point) {
  if (built_ == point) return "";
  built_.clear();
  if (const auto command = history_.move_to(point, checkout())) {
    std::string name = point;
    std::erase_if(name, [](char letter) { return letter == '/' || letter == ':'; });
    const fs::path file = folder_ / "logs" / (name + ".log");
    fs::create_directories(file.parent_path());
    std::ofstream log(file, std::ios::binary);
    const auto done = platform::run_command(
        *command, {.on_text = [&log](std::string_view text) { log << text << std::flush; }});
    if (!log) throw UserError(fmt::format("cannot write {}; is the disk full?", file.string()));
    std::erase_if(journal_.sources,
                  [](const auto& source) { return run::source_digest(source.first) != source.second; });
    save();
    if (!done.succeeded()) return fmt::format("its build {}; see {}", describe(done.exit), file.string());
  }
  built_ = point;
  return "";
}

void Workspace::watch(run::Sources sources) {
  // Installed packages and the checkout are what the bisection itself changes.
  std::erase_if(sources, [this](const auto& source) {
    return fs::is_directory(source.first) || source.first.starts_with(checkout().lexically_normal().string());
  });
  journal_.sources = std::move(sources);
}

void Workspace::settle_paths() { journal_.built_paths = paths_.find_in(words_with_paths(options_)); }

Tester Workspace::tester() const {
  std::vector<std::string> words = paths_.redirect(words_with_paths(options_), journal_.built_paths);
  platform::Variables inherited;
  if (!words.back().empty()) inherited[kModulePath] = words.back();
  words.pop_back();
  return {folder_, std::move(words), std::move(inherited)};
}

void Workspace::finish() {
  journal_.finished = true;
  save();
  remove_builds();
}

void Workspace::remove_builds() const {
  Tester::tidy(folder_);
  std::error_code read_only;  // a build may leave such files, and they must not cost the answer
  fs::remove_all(checkout(), read_only);
}

}  // namespace assay::bisect
