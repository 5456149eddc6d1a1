#include "app/run/progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "app/formats/statuses.h"
#include "app/platform/system.h"
#include "app/report/style.h"
#include "app/text/strings.h"
#include "core/explain/explain.h"

namespace assay::run {
namespace {

constexpr double kRedrawSeconds = 0.1;
// CI services end a job that stays silent for long.
constexpr double kLongestSilenceSeconds = 120;

std::string remark_on(const CaseResult& result) {
  if (!result.error.empty()) return ": " + excerpt(result.error);
  if (result.status == status::kFailAccuracy && !result.findings.empty()) {
    return ": " + headline(result.findings.front());
  }
  return "";
}

}  // namespace

Progress::Progress(std::size_t total, std::size_t finished) : total_(total), finished_(finished) {}

Progress::~Progress() { draw(""); }

void Progress::on_start(const CaseKey& key) { phases_[key] = "start"; }

void Progress::on_phase(const CaseKey& key, const std::string& phase) { phases_[key] = phase; }

void Progress::on_retry(const CaseKey& key) {
  phases_.erase(key);
  print(fmt::format("{} was short of memory beside other cases, and will run again alone", case_label(key)));
}

void Progress::on_finish(const CaseResult& result) {
  phases_.erase(result.key);
  total_ = std::max(total_, ++finished_);  // a run with a time budget goes on beyond its plan
  if (is_failing(result.status)) ++failed_;
  const Painter paint(platform::terminal_has_colour());
  print(fmt::format("[{:>{}}/{}] {} {:>6.1f}s  {}", finished_, std::to_string(total_).size(), total_,
                    paint(tone_of_status(result.status), fmt::format("{:<18}", result.status)),
                    result.seconds, printable_line(case_label(result) + remark_on(result))));
}

void Progress::on_tick() {
  if (since_tick_.seconds() < kRedrawSeconds) return;
  since_tick_ = {};
  if (const auto columns = platform::terminal_columns()) {
    draw(state().substr(0, *columns - 1));
  } else if (since_line_.seconds() > kLongestSilenceSeconds) {
    print(state());
  }
}

std::string Progress::state() const {
  const auto seconds = static_cast<int>(since_start_.seconds());
  auto line = fmt::format("{}:{:02}  {} of {} done, {} failed, {} running", seconds / 60, seconds % 60,
                          finished_, total_, failed_, phases_.size());
  const char* separator = ": ";
  for (const auto& [key, phase] : phases_) {
    line += fmt::format("{}{} {} ({})", std::exchange(separator, ", "), key.model, key.dtype, phase);
  }
  return line;
}

void Progress::print(const std::string& line) {
  draw("");
  std::cout << line << '\n' << std::flush;
  since_line_ = {};
}

void Progress::draw(const std::string& live_line) {
  if (live_line == drawn_) return;
  drawn_ = live_line;
  std::cout << '\r' << live_line << "\x1b[K" << std::flush;
}

}  // namespace assay::run
