#include "app/store/store.h"

#include <SQLiteCpp/Database.h>
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>

#include "app/platform/temporary_folder.h"
#include "core/results/json.h"
#include "core/user_error.h"
#include "reports/samples.h"

namespace assay {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class StoreTest : public ::testing::Test {
 protected:
  void edit(const char* sql) {
    SQLite::Database(folder_ / Store::kFileName, SQLite::OPEN_READWRITE).exec(sql);
  }
  void expect_refusal(const char* words) {
    EXPECT_THAT([this] { return Store::open(folder_).load(); }, ThrowsMessage<UserError>(HasSubstr(words)));
  }

  platform::TemporaryFolder scratch_;
  std::filesystem::path folder_ = scratch_.path() / "run";
};

TEST_F(StoreTest, GivesBackWhatWasSaved) {
  CaseResult saved = samples::convnet("o'brien\xff", "bfloat16", 224, 16);
  saved.findings.at(0).errors = {.rows = 1, .columns = 3, .cells = {0, 7, 100}};
  Store::create(folder_, {.arguments = {"--tf32"}, .environment = {{"torch", "2.13"}}, .shard = 2})
      .save(saved);

  const Store store = Store::open(folder_);
  EXPECT_EQ(store.info().environment.at("torch"), "2.13");
  EXPECT_EQ(store.info().shard, 2);
  CaseResult loaded = store.load().at(0);
  EXPECT_TRUE(loaded.calls.empty());
  loaded.calls = store.calls(loaded.key);
  EXPECT_TRUE(Json(loaded) == Json(saved));
  EXPECT_EQ(store.op_peaks(saved.key), (std::vector<OpPeak>{{"ops", samples::kBatchNorm, 0.9}}));
  EXPECT_EQ(store.profiles(saved.key), (std::vector<ScoreProfile>{{"ops", "ffffffffMM"}}));
}

TEST_F(StoreTest, PlanningKeepsFinishedCasesAndTheirOrder) {
  Store store = Store::create(folder_, {});
  const CaseResult second = samples::passing("a");
  const std::vector<CaseRequest> plan{{samples::passing("z").key, {.batch_size = 3}}, {second.key}};
  store.plan(plan);
  store.save(second);
  store.plan(plan);

  const auto cases = store.load();
  ASSERT_EQ(cases.size(), 2);
  EXPECT_EQ(cases[0].status, status::kNotRun);
  EXPECT_EQ(cases[1].status, status::kPass);
  EXPECT_EQ(store.settings(cases[0].key).batch_size, 3);
}

TEST_F(StoreTest, AReplacedCaseTakesItsCallsOutOfTheIndex) {
  Store store = Store::create(folder_, {});
  store.save_all(
      std::vector{samples::convnet("a", "bfloat16", 224, 16), samples::convnet("b", "bfloat16", 224, 16)});
  ASSERT_EQ(store.calls_through(samples::kBatchNorm).size(), 10);
  EXPECT_EQ(store.calls_through(samples::kBatchNorm).front().count, 2);

  store.save(samples::passing("a", "bfloat16"));
  EXPECT_EQ(store.calls_through(samples::kBatchNorm).front().count, 1);
  store.save(samples::passing("b", "bfloat16"));
  EXPECT_TRUE(store.calls_through(samples::kBatchNorm).empty());
}

TEST_F(StoreTest, NeverOverwrites) {
  Store::create(folder_, {}).save(samples::passing("a"));
  EXPECT_THROW(Store::create(folder_, {}), UserError);
  EXPECT_THROW(Store::create(scratch_.path(), {}), UserError);
  EXPECT_THROW(Store::open(folder_).save(samples::passing("b")), UserError);
  EXPECT_EQ(Store::open(folder_).load().size(), 1);
}

TEST_F(StoreTest, WhatAKillLeavesOfAHalfMadeRunIsNotInTheWay) {
  create_directory(folder_);
  SQLite::Database making(scratch_.path() / Store::kFileName, SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
  // More than the cache holds, so pages reach the file before the commit.
  making.exec("PRAGMA cache_size = 1; BEGIN; CREATE TABLE run AS SELECT zeroblob(1000000)");
  for (const char* name : {Store::kFileName, Store::kJournalName}) copy(scratch_.path() / name, folder_);
  ASSERT_GT(file_size(folder_ / Store::kFileName), 0);

  EXPECT_FALSE(Store::exists(folder_));
  Store::create(folder_, {}).save(samples::passing("a"));
  EXPECT_EQ(Store::open(folder_).load().size(), 1);
}

TEST_F(StoreTest, ASaveThatFindsNoRoomLosesNothingElse) {
  Store store = Store::create(folder_, {});
  store.save(samples::passing("first"));
  CaseResult large = samples::passing("large");
  large.error.assign(200'000, 'x');

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{100'000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  EXPECT_THROW(store.save_all(std::vector{samples::passing("second"), large}), UserError);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(Store::open(folder_).load().size(), 1);
  store.save(large);
  EXPECT_EQ(Store::open(folder_).load().size(), 2);
}

TEST_F(StoreTest, SaysWhyItCannotOpenAFolder) {
  expect_refusal("no such folder");
  Store::create(folder_, {}).save(samples::passing("a"));
  edit("UPDATE cases SET result = '{\"seconds\": '");
  expect_refusal("is damaged");
  edit("PRAGMA user_version = 2");
  expect_refusal("format version 2");
  edit("PRAGMA application_id = 7");
  expect_refusal("is not a run");
  std::ofstream(folder_ / Store::kFileName) << std::string(200, 'x');
  expect_refusal("is damaged");
}

TEST_F(StoreTest, StoredPathsStayInsideTheRun) {
  const Store store = Store::create(folder_, {});
  const auto outside = scratch_.path() / "run-private";
  std::ofstream(outside) << "outside";
  std::ofstream(folder_ / "case.log") << "inside";
  create_symlink(outside, folder_ / "link.log");

  EXPECT_EQ(store.resolve("case.log"), canonical(folder_ / "case.log"));
  for (const auto& path :
       std::vector<std::string>{"../run-private", "link.log", "missing.log", "", outside.string()}) {
    EXPECT_EQ(store.resolve(path), std::nullopt) << path;
  }
  EXPECT_EQ(store.evidence_file({.evidence_dir = "."}, {.evidence = ".."}, "run-private"), std::nullopt);
}

TEST(ScoreProfile, KeepsTheWorstCallOfEachStretchInOrderOfPosition) {
  std::vector<Call> calls;
  for (int position = 959; position >= 0; --position) {
    calls.push_back(samples::op_call("aten.add", {}, position == 955));
    calls.back().position = position;
  }
  EXPECT_EQ(profiles_of(calls).at(0).levels, std::string(kProfileLength - 1, 'f') + "M");
}

}  // namespace
}  // namespace assay
