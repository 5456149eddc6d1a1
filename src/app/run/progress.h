// A line for each finished case, and on a terminal a live line below them.
#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "app/platform/stopwatch.h"
#include "app/run/engine.h"

namespace assay::run {

class Progress : public Listener {
 public:
  // `finished` cases of the `total` were finished before.
  explicit Progress(std::size_t total, std::size_t finished = 0);
  ~Progress() override;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void on_start(const CaseKey& key) override;
  void on_phase(const CaseKey& key, const std::string& phase) override;
  void on_retry(const CaseKey& key) override;
  void on_finish(const CaseResult& result) override;
  void on_tick() override;

 private:
  [[nodiscard]] std::string state() const;
  void print(const std::string& line);
  void draw(const std::string& live_line);

  std::size_t total_;
  std::size_t finished_;
  std::size_t failed_ = 0;
  std::map<CaseKey, std::string> phases_;  // of the running cases
  std::string drawn_;
  platform::Stopwatch since_start_;
  platform::Stopwatch since_line_;
  platform::Stopwatch since_tick_;
};

}  // namespace assay::run
