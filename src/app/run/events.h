// Workers and the fork server speak in lines of JSON, each an object with an "event" field.
#pragma once

#include <functional>
#include <string>

#include "app/platform/process.h"
#include "core/results/json.h"

namespace assay::run {

using EventHandler = std::function<void(const std::string& name, const Json& event)>;

// Cuts a stream into events. Other lines, such as a wrapper script's, go to `on_stray`.
platform::TextHandler event_reader(EventHandler on_event, platform::TextHandler on_stray);

std::string json_line(const Json& json);

// Keeps the end of a stream, to say why a process died.
class LastWords {
 public:
  void add(std::string_view text);
  // The last line that is not blank.
  [[nodiscard]] std::string line() const;

 private:
  std::string text_;
};

}  // namespace assay::run
