#include "app/fuzz/campaign.h"

#include <algorithm>
#include <cstdlib>
#include <span>

#include "app/fuzz/failures.h"
#include "app/plan/names.h"
#include "app/plan/programs.h"
#include "app/platform/stopwatch.h"
#include "app/platform/system.h"
#include "app/run/identity.h"
#include "core/fuzz/generator.h"
#include "core/fuzz/steering.h"

namespace assay::fuzz {
namespace {

constexpr const char* kSecondsSpent = "fuzz.seconds";
constexpr double kGuessedSecondsAProgram = 1;

class Campaign {
 public:
  Campaign(run::Engine& engine, Store& store, const run::RunOptions& options,
           const std::vector<run::Listener*>& listeners)
      : store_(store),
        options_(options),
        listeners_(listeners),
        jobs_(options.engine.jobs > 0 ? options.engine.jobs : platform::usable_cores()),
        base_{.key = {.device = options.selection.device.empty() ? "cpu" : options.selection.device},
              .settings = options.settings},
        packs_(engine, jobs_, listeners),
        failures_(packs_, base_, store.folder()) {
    const auto& extra = store.info().extra;
    if (extra.contains(kSecondsSpent)) spent_before_ = std::strtod(extra.at(kSecondsSpent).c_str(), nullptr);
  }

  void run_planned(std::span<const CaseRequest> programs) {
    while (!programs.empty()) {
      const auto round = programs.first(std::min(programs.size(), most_in_a_round()));
      run_round({round.begin(), round.end()});
      programs = programs.subspan(round.size());
    }
  }

  void use_up_the_time() {
    std::int64_t number = options_.settings.seed;
    for (const CaseKey& key : run::whole_plan_of(store_.info())) {
      if (key.suite == kFuzzSuite) number = std::max(number, program_of(key).name.number + 1);
    }
    for (const CaseResult& result : store_.load()) {
      if (result.key.suite != kFuzzSuite) continue;
      const Program program = program_of(result.key);
      steering_.note_run(program);
      number = std::max(number, program.name.number + 1);
    }
    const auto modes = plan::checked_modes(options_.selection.modes);
    const auto upcoming = [&] {
      while (true) {
        if (number++ % options_.shard.count != options_.shard.index - 1) continue;
        Program program = generate({.number = number - 1});
        if (plan::has_mode_among(program, modes)) return program;
      }
    };
    while (const std::size_t count = programs_that_fit()) {
      std::vector<CaseRequest> round;
      while (round.size() < count) round.push_back(case_of(steering_.choose(upcoming), base_));
      run_round(round);
    }
  }

 private:
  // Failures are reduced, and results saved, between rounds.
  [[nodiscard]] std::size_t most_in_a_round() const { return 2 * kMostProgramsInAPack * jobs_; }

  [[nodiscard]] std::size_t programs_that_fit() const {
    const double left = options_.selection.minutes * 60 - spent_before_ - clock_.seconds();
    const double each = finished_ == 0 ? kGuessedSecondsAProgram : clock_.seconds() / finished_;
    return static_cast<std::size_t>(std::clamp(left / each, 0.0, static_cast<double>(most_in_a_round())));
  }

  // Only a clean pass in a pack stands. Any other program gets its verdict in a process of its own.
  void run_round(const std::vector<CaseRequest>& programs) {
    Results results = packs_.run_together(programs);
    std::vector<CaseRequest> suspects;
    for (const CaseRequest& program : programs) {
      const auto found = results.find(program.key);
      if (found != results.end() && found->second.status == status::kPass && found->second.findings.empty()) {
        finish(program, found->second);
      } else {
        suspects.push_back(program);
      }
    }
    results = packs_.run_alone(suspects, store_.folder());
    for (const Program& reduced : failures_.examine(results)) steering_.note_cause(reduced);
    for (const CaseRequest& program : suspects) finish(program, results.at(program.key));

    RunInfo info = store_.info();
    info.extra[kSecondsSpent] = std::to_string(spent_before_ + clock_.seconds());
    store_.set_info(std::move(info));
  }

  void finish(const CaseRequest& program, const CaseResult& result) {
    store_.plan({&program, 1});
    for (run::Listener* listener : listeners_) listener->on_finish(result);
    ++finished_;
  }

  Store& store_;
  const run::RunOptions& options_;
  const std::vector<run::Listener*>& listeners_;
  int jobs_;
  CaseRequest base_;
  Packs packs_;
  Failures failures_;
  Steering steering_;
  platform::Stopwatch clock_;
  double spent_before_ = 0;
  int finished_ = 0;
};

}  // namespace

void run_campaign(run::Engine& engine, Store& store, const run::RunOptions& options,
                  const std::vector<CaseRequest>& planned, const std::vector<run::Listener*>& listeners) {
  Campaign campaign(engine, store, options, listeners);
  campaign.run_planned(planned);
  if (options.selection.minutes > 0) campaign.use_up_the_time();
}

}  // namespace assay::fuzz
