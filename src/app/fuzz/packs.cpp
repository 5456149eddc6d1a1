#include "app/fuzz/packs.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "app/platform/temporary_folder.h"
#include "app/store/store.h"
#include "core/results/json.h"

namespace assay::fuzz {
namespace {

// A worker takes about as long to start as this many programs take in a pack.
constexpr std::size_t kFewestProgramsWorthAWorker = 6;

class ResultCollector : public run::Listener {
 public:
  explicit ResultCollector(const std::vector<run::Listener*>& others) : others_(others) {}

  void on_bad_request(const CaseKey& key, const std::string& message) override {
    for (auto* other : others_) other->on_bad_request(key, message);
  }
  void on_sources(const run::Sources& sources) override {
    for (auto* other : others_) other->on_sources(sources);
  }
  void on_tick() override {
    for (auto* other : others_) other->on_tick();
  }
  void on_finish(const CaseResult& result) override { results[result.key] = result; }

  Results results;

 private:
  const std::vector<run::Listener*>& others_;
};

}  // namespace

Packs::Packs(run::Engine& engine, int jobs, std::vector<run::Listener*> listeners)
    : engine_(engine), jobs_(jobs), listeners_(std::move(listeners)) {}

// A pack is one case to the engine, named by its programs with commas between.
Results Packs::run_together(const std::vector<CaseRequest>& programs) {
  if (programs.size() < 2) return {};
  const std::size_t fewest = (programs.size() + kMostProgramsInAPack - 1) / kMostProgramsInAPack;
  const std::size_t count = std::max(fewest, std::min(jobs_, programs.size() / kFewestProgramsWorthAWorker));
  std::vector<CaseRequest> packs;
  for (std::size_t i = 0; i < programs.size(); ++i) {
    if (i < count) {
      packs.push_back(programs[i]);
    } else {
      packs[i % count].key.model += "," + programs[i].key.model;
    }
  }
  const platform::TemporaryFolder scratch;
  run_alone(packs, scratch.path());

  Results results;
  for (const CaseRequest& program : programs) {
    std::ifstream file(scratch.path() / Store::kEvidenceFolder / (program.key.model + ".json"));
    const Json json = Json::parse(file, nullptr, false);
    if (!json.is_discarded()) results[program.key] = json.get<CaseResult>();
  }
  return results;
}

Results Packs::run_alone(const std::vector<CaseRequest>& programs, const std::filesystem::path& folder) {
  if (programs.empty()) return {};
  if (folder.empty()) return run_alone(programs, platform::TemporaryFolder().path());
  ResultCollector collector(listeners_);
  engine_.run(programs, folder, {&collector});
  return std::move(collector.results);
}

}  // namespace assay::fuzz
