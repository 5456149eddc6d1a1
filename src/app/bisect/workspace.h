// The folder of one bisection: its journal, its checkout and its logs.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "app/bisect/bisection.h"
#include "app/bisect/checkout_paths.h"
#include "app/bisect/tester.h"
#include "app/platform/file_lock.h"

namespace assay::bisect {

class Workspace {
 public:
  // Takes up an unfinished bisection of the same command. Throws UserError if the folder holds anything else
  // that is unfinished, or is in use.
  Workspace(History& history, const Options& options);

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] std::filesystem::path checkout() const { return folder_ / "checkout"; }
  Journal& journal() { return journal_; }
  void save() const { write_journal(folder_, journal_); }

  // Checks the point out and builds it, unless that was the last thing done. Gives what went wrong, if
  // anything.
  std::string build(const std::string& point);
  // Decides which of the run's paths mean the checkout. For when the bad end has just been built.
  void settle_paths();
  // Puts in the journal those of the bad end's sources that only the user changes.
  void watch(run::Sources sources);
  [[nodiscard]] Tester tester() const;

  // Leaves only the journal and the logs.
  void finish();

 private:
  void remove_builds() const;

  History& history_;
  const Options& options_;
  std::string identity_;
  std::filesystem::path folder_;
  CheckoutPaths paths_;
  std::optional<platform::FileLock> lock_;
  Journal journal_;
  std::string built_;
};

}  // namespace assay::bisect
