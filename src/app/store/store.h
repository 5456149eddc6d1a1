// A RUN: a folder that holds one SQLite file, logs and evidence.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "app/store/call_summaries.h"
#include "core/results/case_result.h"

namespace assay {

class RunDatabase;

// In RunInfo::extra, the interpreter that the command of `assay exec` ran in.
inline constexpr const char* kExecPython = "python";

// What is true of a whole run.
struct RunInfo {
  std::string command = "run";         // what made it: run, exec, upstream, import or merge
  std::vector<std::string> arguments;  // as typed after the command's name
  std::string started;                 // ISO 8601, UTC; Store::create fills it in when empty
  std::map<std::string, std::string> environment;
  std::string fingerprint;  // of the stack under test
  Settings settings;
  int shard = 1;
  int shards = 1;
  std::map<std::string, std::string> extra;  // whatever else a command must remember
};

// Every method throws UserError, naming the folder, when the file is damaged or the disk is full. A write
// is all or nothing, and is on disk when it returns. Other processes may read while one writes.
class Store {
 public:
  static constexpr int kFormatVersion = 1;
  static constexpr const char* kFileName = "run.sqlite";
  static constexpr const char* kJournalName = "run.sqlite-journal";
  static constexpr const char* kLogFolder = "logs";
  static constexpr const char* kEvidenceFolder = "evidence";

  enum class Access { kRead, kWrite };

  // Throws UserError unless `folder` is absent or empty, as `create` needs it.
  static void check_free(const std::filesystem::path& folder);
  static Store create(const std::filesystem::path& folder, RunInfo info);
  static Store open(const std::filesystem::path& folder, Access access = Access::kRead);
  static bool exists(const std::filesystem::path& folder);

  Store(Store&&) noexcept;
  Store& operator=(Store&&) noexcept;
  ~Store();

  // As given to create or open.
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] const RunInfo& info() const { return info_; }
  void set_info(RunInfo info);

  // Records each case's settings, and adds as `not_run` those that the run does not hold yet.
  void plan(std::span<const CaseRequest> cases);
  // Adds a case, or replaces the one with the same key.
  void save(const CaseResult& result);
  // The same in one transaction, which is what makes thousands of cases quick.
  void save_all(std::span<const CaseResult> results);

  // Gives a case a key that no other has.
  void rename(const CaseKey& from, const CaseKey& to);

  // Every case, in the order first planned or saved, without its `calls`.
  [[nodiscard]] std::vector<CaseResult> load() const;
  // The cases that have a result.
  [[nodiscard]] std::set<CaseKey> finished() const;
  // Slow for a whole large run: the three methods after it answer the usual questions from an index.
  [[nodiscard]] std::vector<Call> calls(const CaseKey& key) const;
  [[nodiscard]] std::vector<OpPeak> op_peaks(const CaseKey& key) const;
  [[nodiscard]] std::vector<ScoreProfile> profiles(const CaseKey& key) const;
  // The distinct calls through `op` in the whole run. Each has only its check, direction, inputs and outcome,
  // and as `count` the number of cases that made it.
  [[nodiscard]] std::vector<Call> calls_through(const std::string& op) const;
  // What the case was planned with, or else the run's.
  [[nodiscard]] Settings settings(const CaseKey& key) const;

  // Makes the reads in `reads` see one state of the run, and thousands of them much quicker. Writers wait
  // meanwhile, so it must not block on anything, such as output to a pipe.
  void snapshot(const std::function<void()>& reads) const;

  // The file or folder that a stored path names; nothing if it is missing or leads outside the run, by a
  // link too. Resolve each file that is read, not just its folder.
  [[nodiscard]] std::optional<std::filesystem::path> resolve(const std::string& stored_path) const;
  // The same for a file in a finding's evidence folder, such as "kernel.txt".
  [[nodiscard]] std::optional<std::filesystem::path> evidence_file(const CaseResult& result,
                                                                   const Finding& finding,
                                                                   const std::string& name) const;

 private:
  Store(std::filesystem::path folder, std::unique_ptr<RunDatabase> database);

  std::filesystem::path folder_;
  std::unique_ptr<RunDatabase> database_;
  RunInfo info_;
};

}  // namespace assay
