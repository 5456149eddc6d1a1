#include "app/bisect/git_history.h"

#include <fmt/format.h>

#include <algorithm>

#include "app/formats/text_file.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::bisect {
namespace {

namespace fs = std::filesystem;
using GitWords = std::vector<std::string>;

class Git {
 public:
  // In the user's repository.
  explicit Git(const fs::path& folder) : command_{.arguments = {"git", "-C", folder.string()}} {}

  // In Assay's own, whatever the caller's GIT_ variables and hooks say.
  static Git in_checkout(const fs::path& folder) {
    Git git(folder);
    git.command_.arguments.insert(git.command_.arguments.end(),
                                  {"-c", "core.hooksPath=" + (folder / ".git" / "no-hooks").string()});
    git.command_.environment = variables_for(folder);
    return git;
  }

  [[nodiscard]] platform::Completed attempt(const GitWords& words, const std::string& input = "") const {
    platform::Command command = command_;
    command.arguments.insert(command.arguments.end(), words.begin(), words.end());
    return platform::run_command(command, {.input = input});
  }

  // Its output, trimmed.
  std::string operator()(const GitWords& words, const std::string& input = "") const {
    const platform::Completed done = attempt(words, input);
    if (!done.succeeded())
      throw UserError(fmt::format("git {} failed: {}", words.front(), printable_line(trimmed(done.errors))));
    return std::string(trimmed(done.output));
  }

 private:
  static platform::Variables variables_for(const fs::path& folder) {
    return {{"GIT_DIR", (folder / ".git").string()},
            {"GIT_WORK_TREE", folder.string()},
            {"GIT_INDEX_FILE", (folder / ".git" / "index").string()}};
  }

  platform::Command command_;
};

GitWords points_marked(std::span<const Mark> marks, Verdict verdict) {
  GitWords points;
  for (const Mark& mark : marks) {
    if (mark.verdict == verdict) points.push_back(mark.point);
  }
  return points;
}

GitWords followed_by(GitWords words, const GitWords& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

class GitHistory : public History {
 public:
  GitHistory(const fs::path& repo, const std::string& good, const std::string& bad, std::string build)
      : repo_(fs::absolute(repo)), users_(repo_), build_(std::move(build)) {
    const auto found = users_.attempt({"rev-parse", "--git-dir"});
    if (!found.succeeded()) {
      throw UserError(fmt::format("--repo {} is not a git repository: {}", repo.string(),
                                  printable_line(trimmed(found.errors))));
    }
    good_ = commit_named("--good", good);
    bad_ = commit_named("--bad", bad);
    if (good_ == bad_) throw UserError(fmt::format("--good {} and --bad {} are the same commit", good, bad));
    if (users_.attempt({"merge-base", "--is-ancestor", bad_, good_}).succeeded()) {
      throw UserError(fmt::format("--bad {} is older than --good {}; are they swapped?", bad, good));
    }
  }

  [[nodiscard]] std::string noun() const override { return "commit"; }
  [[nodiscard]] std::string good_end() const override { return good_; }
  [[nodiscard]] std::string bad_end() const override { return bad_; }

  [[nodiscard]] std::string label(const std::string& point) const override {
    return printable_line(users_({"log", "-1", "--no-show-signature", "--format=%H (%s)", point, "--"}));
  }

  std::optional<platform::Command> move_to(const std::string& point, const fs::path& folder) override {
    opened(folder)({"checkout", "--quiet", "--force", "--detach", point});
    if (build_.empty()) return std::nullopt;
    platform::Command command = platform::shell_command(build_);
    command.directory = folder;
    return command;
  }

  std::optional<std::string> next(std::span<const Mark> marks, const fs::path& folder) override {
    if (suspects(marks).empty()) {
      throw UserError(fmt::format(
          "the fault is already in {}, which both ends descend from, and was fixed on the way to --good",
          label(points_marked(marks, Verdict::kBad).back())));
    }
    const Git git = opened(folder);
    // Starting afresh each time keeps the journal the only state, and lets a verdict be taken back.
    const GitWords start{"bisect", "start", "--no-checkout", points_marked(marks, Verdict::kBad).back()};
    git(followed_by(followed_by(start, points_marked(marks, Verdict::kGood)), {"--"}));
    if (const GitWords skipped = points_marked(marks, Verdict::kSkipped); !skipped.empty()) {
      if (!git.attempt(followed_by({"bisect", "skip"}, skipped)).succeeded())
        return std::nullopt;  // only those are left
    }
    std::string proposed = git({"rev-parse", "BISECT_HEAD"});
    if (std::ranges::find(marks, proposed, &Mark::point) != marks.end()) return std::nullopt;
    return proposed;
  }

  [[nodiscard]] std::vector<std::string> suspects(std::span<const Mark> marks) const override {
    const GitWords list{"rev-list", "--topo-order", "--reverse", points_marked(marks, Verdict::kBad).back(),
                        "--not"};
    const std::string commits =
        users_(followed_by(followed_by(list, points_marked(marks, Verdict::kGood)), {"--"}));
    const auto lines = split_on(commits, "\n");
    return {lines.begin(), lines.end()};
  }

  [[nodiscard]] fs::path working_tree() const override {
    const auto top = users_.attempt({"rev-parse", "--show-toplevel"});
    return top.succeeded() ? fs::path(trimmed(top.output)) : repo_;  // a bare repository has none
  }

 private:
  [[nodiscard]] std::string commit_named(const std::string& flag, const std::string& revision) const {
    const auto found =
        users_.attempt({"rev-parse", "--verify", "--quiet", "--end-of-options", revision + "^{commit}"});
    if (!found.succeeded())
      throw UserError(fmt::format("{} '{}' is not a commit of {}", flag, excerpt(revision), repo_.string()));
    return std::string(trimmed(found.output));
  }

  [[nodiscard]] fs::path users_file(const std::string& name) const {
    return repo_ / users_({"rev-parse", "--git-path", name});
  }

  // Unlike `git worktree add`, this registers nothing with the user's repository, so even a kill leaves no
  // trace.
  Git opened(const fs::path& folder) {
    Git git = Git::in_checkout(folder);
    if (is_open_) return git;
    fs::create_directories(folder);
    git({"init", "--quiet", "--object-format=" + users_({"rev-parse", "--show-object-format"})});
    fs::remove(folder / ".git" / "index.lock");  // of a checkout that was killed
    replace_file(folder / ".git" / "objects" / "info" / "alternates",
                 users_file("objects").generic_string() + "\n");
    if (const fs::path shallow = users_file("shallow"); fs::exists(shallow)) {
      fs::copy_file(shallow, folder / ".git" / "shallow", fs::copy_options::overwrite_existing);
    }
    // Builds name their version after a tag. Submodules and partial clones fetch from the remotes.
    git({"update-ref", "--stdin"},
        users_.attempt({"for-each-ref", "--format=update %(refname) %(objectname)", "refs/tags"}).output);
    const std::string remotes =
        users_.attempt({"config", "--get-regexp", R"(^remote\..*\.(url|promisor|partialclonefilter)$)"})
            .output;
    for (const std::string_view line : split_on(remotes, "\n")) {
      const auto space = line.find(' ');
      if (space != std::string::npos)
        git({"config", std::string(line.substr(0, space)), std::string(line.substr(space + 1))});
    }
    git({"checkout", "--quiet", "--force", "--detach",
         git.attempt({"rev-parse", "HEAD"}).succeeded() ? "HEAD" : bad_});
    is_open_ = true;
    return git;
  }

  fs::path repo_;
  Git users_;
  std::string build_;
  std::string good_;
  std::string bad_;
  bool is_open_ = false;
};

}  // namespace

std::unique_ptr<History> git_history(const fs::path& repo, const std::string& good, const std::string& bad,
                                     std::string build) {
  return std::make_unique<GitHistory>(repo, good, bad, std::move(build));
}

}  // namespace assay::bisect
