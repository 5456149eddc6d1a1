#include "app/bisect/version_list.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstdlib>

#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::bisect {
namespace {

constexpr std::string_view kVersionSlot = "{}";

class VersionList : public History {
 public:
  VersionList(std::vector<std::string> versions, std::string install)
      : versions_(std::move(versions)), install_(std::move(install)) {}

  [[nodiscard]] std::string noun() const override { return "version"; }
  [[nodiscard]] std::string good_end() const override { return versions_.front(); }
  [[nodiscard]] std::string bad_end() const override { return versions_.back(); }
  [[nodiscard]] std::string label(const std::string& point) const override { return point; }

  std::optional<platform::Command> move_to(const std::string& point,
                                           const std::filesystem::path& /*folder*/) override {
    return platform::shell_command(replaced(install_, kVersionSlot, point));
  }

  std::optional<std::string> next(std::span<const Mark> marks,
                                  const std::filesystem::path& /*folder*/) override {
    const std::vector<std::string> open = suspects(marks);
    std::optional<std::string> nearest_the_middle;
    std::ptrdiff_t least = 2 * std::ssize(open);
    for (std::ptrdiff_t i = 0; i < std::ssize(open); ++i) {
      const std::ptrdiff_t distance = std::abs(2 * (i + 1) - std::ssize(open));
      if (distance >= least || std::ranges::find(marks, open[i], &Mark::point) != marks.end()) continue;
      least = distance;
      nearest_the_middle = open[i];
    }
    return nearest_the_middle;
  }

  [[nodiscard]] std::vector<std::string> suspects(std::span<const Mark> marks) const override {
    auto good = versions_.begin();
    auto bad = versions_.end() - 1;
    for (const Mark& mark : marks) {
      const auto at = std::ranges::find(versions_, mark.point);
      if (mark.verdict == Verdict::kGood) good = std::max(good, at);
      if (mark.verdict == Verdict::kBad) bad = std::min(bad, at);
    }
    return {good + 1, bad + 1};
  }

 private:
  std::vector<std::string> versions_;
  std::string install_;
};

}  // namespace

std::unique_ptr<History> version_list(std::vector<std::string> versions, std::string install) {
  if (versions.size() < 2) throw UserError("--versions needs at least two, from the good one to the bad one");
  if (install.find(kVersionSlot) == std::string::npos)
    throw UserError("--install needs {} where the version goes");
  // The slot may stand inside the user's own quotes, so a version must mean the same quoted or not.
  static const RE2 kPlainWord(R"([\w.+!=@:/-]+)");
  for (const std::string& version : versions) {
    if (!RE2::FullMatch(version, kPlainWord)) {
      throw UserError(
          fmt::format("the version '{}' has a character that the shell would act on", excerpt(version)));
    }
    if (std::ranges::count(versions, version) > 1)
      throw UserError(fmt::format("--versions has {} twice", version));
  }
  return std::make_unique<VersionList>(std::move(versions), std::move(install));
}

}  // namespace assay::bisect
