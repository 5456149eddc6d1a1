// The SQLite file of a run: its schema, its version, and its failures as messages for the user.
#pragma once

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>
#include <SQLiteCpp/VariadicBind.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "app/platform/temporary_folder.h"

namespace assay {

class RunDatabase {
 public:
  // Makes the file, and calls `fill` in the transaction that makes its tables.
  static std::unique_ptr<RunDatabase> create(const std::filesystem::path& folder,
                                             const std::function<void(RunDatabase&)>& fill);
  static std::unique_ptr<RunDatabase> open(const std::filesystem::path& folder, bool writable);

  // Whether the file is there, but a kill or a full disk cut `create` short.
  static bool is_unmade(const std::filesystem::path& folder);

  explicit RunDatabase(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Each is one transaction, or part of the one that is open. Statements may run only inside them.
  void read(const std::function<void()>& body) { transact("BEGIN", body); }
  void write(const std::function<void()>& body) { transact("BEGIN IMMEDIATE", body); }

  // A statement ready to step. `sql` must be a literal, since it is prepared once and kept.
  template <class... Values>
  SQLite::Statement& statement(const char* sql, const Values&... values) {
    SQLite::Statement& prepared = statements_.try_emplace(sql, *connection_, sql).first->second;
    prepared.tryReset();
    SQLite::bind(prepared, values...);
    return prepared;
  }

 private:
  void connect(const std::filesystem::path& file, int flags);
  void connect_to_recovered_copy();
  void check_format();
  void transact(const char* begin, const std::function<void()>& body);
  void release_statements();
  // Call from a catch block.
  [[noreturn]] void rethrow_for_user() const;

  std::filesystem::path folder_;
  std::optional<platform::TemporaryFolder> scratch_;  // holds a recovered copy, if one was needed
  std::optional<SQLite::Database> connection_;
  std::map<const char*, SQLite::Statement> statements_;
  bool in_transaction_ = false;
};

}  // namespace assay
