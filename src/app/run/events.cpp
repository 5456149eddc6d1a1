#include "app/run/events.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "app/text/strings.h"

namespace assay::run {
namespace {

constexpr std::size_t kLongestEvent = std::size_t{256} << 20;
constexpr std::size_t kLastWordsKept = 2000;

}  // namespace

platform::TextHandler event_reader(EventHandler on_event, platform::TextHandler on_stray) {
  return [on_event = std::move(on_event), on_stray = std::move(on_stray),
          line = std::string()](std::string_view text) mutable {
    for (auto end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
      line += text.substr(0, end + 1);
      text.remove_prefix(end + 1);
      const auto event = Json::parse(line, nullptr, /*allow_exceptions=*/false);
      if (event.contains("event") && event["event"].is_string()) {
        on_event(event["event"], event);
      } else if (line != "\n") {
        on_stray(line);
      }
      line.clear();
    }
    line += text;
    if (line.size() > kLongestEvent) on_stray(std::exchange(line, {}));
  };
}

std::string json_line(const Json& json) { return json_text(json) + '\n'; }

void LastWords::add(std::string_view text) {
  text_ += text;
  if (text_.size() > kLastWordsKept) text_.erase(0, text_.size() - kLastWordsKept);
}

std::string LastWords::line() const { return std::string(last_line(text_)); }

}  // namespace assay::run
