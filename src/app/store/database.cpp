#include "app/store/database.h"

#include <fmt/core.h>
#include <sqlite3.h>

#include <nlohmann/json.hpp>

#include "app/store/store.h"
#include "core/user_error.h"

namespace assay {
namespace {

constexpr int kApplicationId = 0x41737379;  // "Assy"
constexpr int kBusyTimeoutMs = 120'000;

// The default rollback journal is kept: unlike a write-ahead log it leaves one file, needs no write access
// to be read, and works on the network file systems that clusters share.
constexpr const char* kRunSchema = R"(
CREATE TABLE run (info TEXT NOT NULL);
CREATE TABLE cases (
  id INTEGER PRIMARY KEY,
  suite TEXT NOT NULL, model TEXT NOT NULL, dtype TEXT NOT NULL, mode TEXT NOT NULL, device TEXT NOT NULL,
  result TEXT NOT NULL,
  UNIQUE (suite, model, dtype, mode, device));
CREATE TABLE settings (case_id INTEGER PRIMARY KEY, settings TEXT NOT NULL);
CREATE TABLE calls (case_id INTEGER PRIMARY KEY, calls TEXT NOT NULL);
CREATE TABLE digests (case_id INTEGER PRIMARY KEY, profiles TEXT NOT NULL, op_peaks TEXT NOT NULL);
CREATE TABLE signatures (
  op TEXT NOT NULL, signature TEXT NOT NULL, cases INTEGER NOT NULL,
  PRIMARY KEY (op, signature)) WITHOUT ROWID;
)";

}  // namespace

std::unique_ptr<RunDatabase> RunDatabase::create(const std::filesystem::path& folder,
                                                 const std::function<void(RunDatabase&)>& fill) {
  auto database = std::make_unique<RunDatabase>(folder);
  try {
    database->connect(folder / Store::kFileName, SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
  } catch (...) {
    database->rethrow_for_user();
  }
  database->write([&] {
    SQLite::Database& connection = *database->connection_;
    if (connection.tableExists("run")) {
      throw UserError(fmt::format("another command has just made a run in {}", folder.string()));
    }
    connection.exec(kRunSchema);
    connection.exec(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId,
                                Store::kFormatVersion));
    fill(*database);
  });
  return database;
}

std::unique_ptr<RunDatabase> RunDatabase::open(const std::filesystem::path& folder, bool writable) {
  auto database = std::make_unique<RunDatabase>(folder);
  try {
    try {
      // A reader asks for write access too, to roll back what a killed writer left half done. SQLite
      // settles for reading where it must.
      database->connect(folder / Store::kFileName, SQLite::OPEN_READWRITE);
      database->check_format();
    } catch (const SQLite::Exception&) {
      if (writable || !exists(folder / Store::kJournalName)) throw;
      database->connect_to_recovered_copy();
      database->check_format();
    }
    if (!writable) database->connection_->exec("PRAGMA query_only = ON");
  } catch (...) {
    database->rethrow_for_user();
  }
  return database;
}

bool RunDatabase::is_unmade(const std::filesystem::path& folder) {
  try {
    RunDatabase database(folder);
    database.connect(folder / Store::kFileName, SQLite::OPEN_READWRITE);
    return database.connection_->execAndGet("PRAGMA page_count").getInt() == 0;
  } catch (const SQLite::Exception&) {
    return false;  // `open` says what is wrong with it
  }
}

void RunDatabase::connect(const std::filesystem::path& file, int flags) {
  // Absolute, so that a folder whose name starts with "file:" is not taken for a URI.
  connection_.emplace(absolute(file), flags, kBusyTimeoutMs);
  // Runs come from other people: nothing in the file's schema may run.
  for (const int feature :
       {SQLITE_DBCONFIG_TRUSTED_SCHEMA, SQLITE_DBCONFIG_ENABLE_TRIGGER, SQLITE_DBCONFIG_ENABLE_VIEW}) {
    sqlite3_db_config(connection_->getHandle(), feature, 0, nullptr);
  }
}

// A write was cut short, and the folder is read-only, so it can only be rolled back elsewhere.
void RunDatabase::connect_to_recovered_copy() {
  const std::filesystem::path& copy = scratch_.emplace().path();
  for (const char* name : {Store::kFileName, Store::kJournalName}) {
    copy_file(folder_ / name, copy / name);
    permissions(copy / name, std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
  }
  connect(copy / Store::kFileName, SQLite::OPEN_READWRITE);
}

void RunDatabase::check_format() {
  if (connection_->execAndGet("PRAGMA application_id").getInt() != kApplicationId) {
    throw UserError(
        fmt::format("{} is not a run: Assay did not write its {}", folder_.string(), Store::kFileName));
  }
  const int version = connection_->execAndGet("PRAGMA user_version").getInt();
  if (version > Store::kFormatVersion) {
    throw UserError(
        fmt::format("{} is a run of format version {}, and Assay {} reads up to version {}: upgrade Assay",
                    folder_.string(), version, ASSAY_VERSION, Store::kFormatVersion));
  }
}

void RunDatabase::transact(const char* begin, const std::function<void()>& body) {
  if (in_transaction_) return body();
  try {
    connection_->exec(begin);
    in_transaction_ = true;
    body();
    release_statements();
    connection_->exec("COMMIT");
    in_transaction_ = false;
  } catch (...) {
    release_statements();
    connection_->tryExec("ROLLBACK");
    in_transaction_ = false;
    rethrow_for_user();
  }
}

// A statement that was not stepped to its end would keep the file locked.
void RunDatabase::release_statements() {
  for (auto& entry : statements_) entry.second.tryReset();
}

void RunDatabase::rethrow_for_user() const {
  const std::string run = folder_.string();
  try {
    throw;
  } catch (const SQLite::Exception& error) {
    switch (error.getErrorCode()) {
      case SQLITE_FULL:
        throw UserError(
            fmt::format("cannot write to {}: the disk is full; results saved so far are intact", run));
      case SQLITE_CORRUPT:
      case SQLITE_NOTADB:
      case SQLITE_ERROR:
        throw UserError(fmt::format("the run {} is damaged: {}", run, error.what()));
      default:
        throw UserError(fmt::format("cannot use the run {}: {}", run, error.what()));
    }
  } catch (const nlohmann::json::exception& error) {
    throw UserError(fmt::format("the run {} is damaged: {}", run, error.what()));
  } catch (const std::filesystem::filesystem_error& error) {
    throw UserError(fmt::format("cannot use the run {}: {}", run, error.code().message()));
  }
}

}  // namespace assay
