// What is bisected: commits or versions. Each is a "point".
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "app/platform/command.h"

namespace assay::bisect {

enum class Verdict { kGood, kBad, kSkipped };

struct Mark {
  std::string point;
  Verdict verdict = Verdict::kSkipped;
  int passes = 0;
  int failures = 0;
  std::string why;  // it was skipped
};

class History {
 public:
  virtual ~History() = default;

  // "commit" or "version"
  [[nodiscard]] virtual std::string noun() const = 0;
  [[nodiscard]] virtual std::string good_end() const = 0;
  [[nodiscard]] virtual std::string bad_end() const = 0;
  [[nodiscard]] virtual std::string label(const std::string& point) const = 0;

  // Readies `folder` for it, as often as it is asked. Gives the command that builds the point, if there is
  // one.
  virtual std::optional<platform::Command> move_to(const std::string& point,
                                                   const std::filesystem::path& folder) = 0;

  // Both take the marks in the order in which they were made, both ends among them, and depend on nothing
  // else. The point to test next; nothing when no test could narrow the suspects.
  virtual std::optional<std::string> next(std::span<const Mark> marks,
                                          const std::filesystem::path& folder) = 0;
  // The points that could be the first bad one, oldest first.
  [[nodiscard]] virtual std::vector<std::string> suspects(std::span<const Mark> marks) const = 0;

  // The user's own working tree, whose files are to be read from `folder` instead. Empty if there is none.
  [[nodiscard]] virtual std::filesystem::path working_tree() const { return {}; }
};

}  // namespace assay::bisect
