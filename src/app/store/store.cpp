#include "app/store/store.h"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>
#include <set>

#include "app/store/database.h"
#include "app/store/index_text.h"
#include "app/store/result_text.h"
#include "core/results/json.h"
#include "core/user_error.h"

namespace assay {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RunInfo, command, arguments, started, environment,
                                                fingerprint, settings, shard, shards, extra)

namespace {

// By op and encoded signature, the change in the number of cases that made such a call.
using SignatureCounts = std::map<std::pair<std::string, std::string>, int>;

std::string_view column_text(const SQLite::Statement& row, int index) {
  const SQLite::Column column = row.getColumn(index);
  const char* text = column.getText();
  return {text, static_cast<std::size_t>(column.getBytes())};
}

std::optional<std::int64_t> stored_case_id(RunDatabase& database, const CaseKey& key) {
  auto& row = database.statement(
      "SELECT id FROM cases WHERE suite = ? AND model = ? AND dtype = ? AND mode = ? AND device = ?",
      key.suite, key.model, key.dtype, key.mode, key.device);
  return row.executeStep() ? std::optional(row.getColumn(0).getInt64()) : std::nullopt;
}

// The one value that `sql` selects for a case, or empty.
std::string text_of_case(RunDatabase& database, const char* sql, const CaseKey& key) {
  std::string text;
  database.read([&] {
    const auto id = stored_case_id(database, key);
    if (!id) return;
    if (auto& row = database.statement(sql, *id); row.executeStep()) text = column_text(row, 0);
  });
  return text;
}

std::int64_t insert_case(RunDatabase& database, const CaseResult& result) {
  const CaseKey& key = result.key;
  auto& row = database.statement(
      "INSERT INTO cases (suite, model, dtype, mode, device, result) VALUES (?, ?, ?, ?, ?, ?) RETURNING id",
      key.suite, key.model, key.dtype, key.mode, key.device, encode_result(result));
  row.executeStep();
  return row.getColumn(0).getInt64();
}

void count_signatures(std::span<const Call> calls, int change, SignatureCounts& counts) {
  std::set<SignatureCounts::key_type> distinct;
  for (const Call& call : calls) {
    const std::string signature = encode_signature(call);
    for (const std::string& op : call.ops) distinct.emplace(op, signature);
  }
  for (const auto& entry : distinct) counts[entry] += change;
}

void apply_signature_counts(RunDatabase& database, const SignatureCounts& counts) {
  for (const auto& [entry, change] : counts) {
    database
        .statement("INSERT INTO signatures VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET cases = cases + ?3",
                   entry.first, entry.second, change)
        .exec();
  }
}

}  // namespace

Store::Store(std::filesystem::path folder, std::unique_ptr<RunDatabase> database)
    : folder_(std::move(folder)), database_(std::move(database)) {}
Store::Store(Store&&) noexcept = default;
Store& Store::operator=(Store&&) noexcept = default;
Store::~Store() = default;

bool Store::exists(const std::filesystem::path& folder) {
  std::error_code ignored;
  return is_regular_file(folder / kFileName, ignored) && !RunDatabase::is_unmade(folder);
}

void Store::check_free(const std::filesystem::path& folder) {
  if (exists(folder)) {
    throw UserError(fmt::format("{} already holds a run, which is never overwritten: name another folder",
                                folder.string()));
  }
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    if (entry.path().filename() == kFileName || entry.path().filename() == kJournalName) continue;
    throw UserError(
        fmt::format("{} already exists and is not empty: name a new folder for the run", folder.string()));
  }
}

Store Store::create(const std::filesystem::path& folder, RunInfo info) {
  check_free(folder);
  std::error_code error;
  create_directories(folder, error);
  if (error) throw UserError(fmt::format("cannot make the folder {}: {}", folder.string(), error.message()));
  if (info.started.empty()) info.started = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
  Store store(folder, RunDatabase::create(folder, [&](RunDatabase& database) {
                database.statement("INSERT INTO run VALUES (?)", json_text(info)).exec();
              }));
  store.info_ = std::move(info);
  return store;
}

Store Store::open(const std::filesystem::path& folder, Access access) {
  if (!exists(folder)) {
    std::error_code ignored;
    const std::string why =
        is_directory(folder, ignored)              ? fmt::format("its {} is missing or empty", kFileName)
        : std::filesystem::exists(folder, ignored) ? "a run is a folder, and this is a file"
                                                   : "there is no such folder";
    throw UserError(fmt::format("{} is not a run: {}", folder.string(), why));
  }
  Store store(folder, RunDatabase::open(folder, access == Access::kWrite));
  store.database_->read([&] {
    auto& row = store.database_->statement("SELECT info FROM run");
    Json::parse(row.executeStep() ? column_text(row, 0) : "").get_to(store.info_);
  });
  return store;
}

void Store::set_info(RunInfo info) {
  database_->write([&] { database_->statement("UPDATE run SET info = ?", json_text(info)).exec(); });
  info_ = std::move(info);
}

void Store::plan(std::span<const CaseRequest> cases) {
  database_->write([&] {
    for (const CaseRequest& request : cases) {
      auto id = stored_case_id(*database_, request.key);
      if (!id) id = insert_case(*database_, {.key = request.key});
      database_->statement("REPLACE INTO settings VALUES (?, ?)", *id, json_text(request.settings)).exec();
    }
  });
}

void Store::save(const CaseResult& result) { save_all({&result, 1}); }

void Store::save_all(std::span<const CaseResult> results) {
  RunDatabase& database = *database_;
  database.write([&] {
    SignatureCounts counts;
    for (const CaseResult& result : results) {
      auto id = stored_case_id(database, result.key);
      if (id) {
        count_signatures(calls(result.key), -1, counts);
        database.statement("UPDATE cases SET result = ? WHERE id = ?", encode_result(result), *id).exec();
        database.statement("DELETE FROM calls WHERE case_id = ?", *id).exec();
        database.statement("DELETE FROM digests WHERE case_id = ?", *id).exec();
      } else {
        id = insert_case(database, result);
      }
      if (result.calls.empty()) continue;
      count_signatures(result.calls, +1, counts);
      database.statement("INSERT INTO calls VALUES (?, ?)", *id, json_text(result.calls)).exec();
      database
          .statement("INSERT INTO digests VALUES (?, ?, ?)", *id, encode_profiles(profiles_of(result.calls)),
                     encode_op_peaks(op_peaks_of(result.calls)))
          .exec();
    }
    apply_signature_counts(database, counts);
  });
}

void Store::rename(const CaseKey& from, const CaseKey& to) {
  database_->write([&] {
    database_
        ->statement("UPDATE cases SET suite = ?, model = ?, dtype = ?, mode = ?, device = ? WHERE id = ?",
                    to.suite, to.model, to.dtype, to.mode, to.device,
                    stored_case_id(*database_, from).value_or(0))
        .exec();
  });
}

std::vector<CaseResult> Store::load() const {
  std::vector<CaseResult> results;
  database_->read([&] {
    auto& row =
        database_->statement("SELECT suite, model, dtype, mode, device, result FROM cases ORDER BY id");
    while (row.executeStep()) {
      CaseResult& result = results.emplace_back(decode_result(column_text(row, 5)));
      const auto text = [&](int index) { return std::string(column_text(row, index)); };
      result.key = {text(0), text(1), text(2), text(3), text(4)};
    }
  });
  return results;
}

std::set<CaseKey> Store::finished() const {
  std::set<CaseKey> keys;
  for (const CaseResult& result : load()) {
    if (result.status != status::kNotRun) keys.insert(result.key);
  }
  return keys;
}

std::vector<Call> Store::calls(const CaseKey& key) const {
  std::vector<Call> calls;
  database_->read([&] {
    const std::string text = text_of_case(*database_, "SELECT calls FROM calls WHERE case_id = ?", key);
    if (!text.empty()) Json::parse(text).get_to(calls);
  });
  return calls;
}

std::vector<OpPeak> Store::op_peaks(const CaseKey& key) const {
  return decode_op_peaks(text_of_case(*database_, "SELECT op_peaks FROM digests WHERE case_id = ?", key));
}

std::vector<ScoreProfile> Store::profiles(const CaseKey& key) const {
  return decode_profiles(text_of_case(*database_, "SELECT profiles FROM digests WHERE case_id = ?", key));
}

std::vector<Call> Store::calls_through(const std::string& op) const {
  std::vector<Call> calls;
  database_->read([&] {
    auto& row =
        database_->statement("SELECT signature, cases FROM signatures WHERE op = ? AND cases > 0", op);
    while (row.executeStep()) {
      calls.emplace_back(decode_signature(column_text(row, 0))).count = row.getColumn(1).getInt();
    }
  });
  return calls;
}

Settings Store::settings(const CaseKey& key) const {
  Settings settings = info_.settings;
  database_->read([&] {
    const std::string text = text_of_case(*database_, "SELECT settings FROM settings WHERE case_id = ?", key);
    if (!text.empty()) settings = Json::parse(text).get<Settings>();
  });
  return settings;
}

void Store::snapshot(const std::function<void()>& reads) const { database_->read(reads); }

std::optional<std::filesystem::path> Store::resolve(const std::string& stored_path) const {
  const std::filesystem::path relative(std::u8string(stored_path.begin(), stored_path.end()));
  if (relative.empty() || relative.has_root_path()) return std::nullopt;
  std::error_code error;
  const auto root = canonical(folder_, error);
  const auto target = canonical(root / relative, error);
  const bool inside = !error && std::ranges::mismatch(root, target).in1 == root.end();
  // A pipe or a device in a run that was unpacked from an archive would hang its reader.
  if (!inside || !(is_regular_file(target, error) || is_directory(target, error))) return std::nullopt;
  return target;
}

std::optional<std::filesystem::path> Store::evidence_file(const CaseResult& result, const Finding& finding,
                                                          const std::string& name) const {
  if (result.evidence_dir.empty() || finding.evidence.empty()) return std::nullopt;
  return resolve(fmt::format("{}/{}/{}", result.evidence_dir, finding.evidence, name));
}

}  // namespace assay
