#include "app/import/commands.h"

#include <re2/re2.h>

#include <algorithm>

#include "app/formats/scenario.h"
#include "app/text/strings.h"
#include "app/upstream/invocation.h"
#include "core/user_error.h"

namespace assay::import {
namespace {

constexpr std::size_t kMostCommandWords = 200;

// The script, and its arguments up to a pipe, a redirection or a comment.
const RE2& command_pattern() {
  static const RE2 pattern(
      R"((?:\b(timm_models|torchbench|huggingface)\.py"?|assay upstream (\w+))(\s+-[^|>&;#`]*)|)"
      R"(\binductor_xpu_test\.sh(\s+(?:timm_models|torchbench|huggingface|["$<])[^|&;#`]*))",
      RE2::Latin1);
  return pattern;
}

bool is_placeholder(const std::string& word) { return word.find_first_of("$<{%") != std::string::npos; }

}  // namespace

bool starts_command(std::string_view line) { return RE2::PartialMatch(line, command_pattern()); }

std::optional<PastedCommand> read_command(std::string_view line) {
  std::string script;
  std::string suite_word;
  std::string flag_text;
  std::string wrapper_text;
  if (!starts_command(line) ||
      !RE2::PartialMatch(line, command_pattern(), &script, &suite_word, &flag_text, &wrapper_text)) {
    return std::nullopt;
  }
  const std::string arguments =
      flag_text + wrapper_text.substr(0, std::min(wrapper_text.find(" >"), wrapper_text.find(" 2>")));
  std::vector<std::string> words;
  for (const std::string_view word : split_on(arguments, " \t")) {
    std::erase_if(words.emplace_back(word), [](char c) { return c == '"' || c == '\''; });
  }
  if (words.size() > kMostCommandWords) return PastedCommand{.damaged = true};

  const PastedCommand only_device{{.device = mentions_in(arguments).single().device}};
  try {
    std::string suite = suite_named(script + suite_word);
    if (!wrapper_text.empty()) {
      if (std::ranges::any_of(words, is_placeholder)) return only_device;
      upstream::WrapperCall call = upstream::expand_wrapper_call(words);
      suite = call.suite;
      words = std::move(call.flags);
    }
    const auto flags = upstream::Flags::parse_loosely(words);
    if (flags.has("--performance")) return PastedCommand{};
    PastedCommand command{upstream::scenario_of(flags)};
    command.key.suite = suite;
    command.key.model = flags.value("--only");
    // A variable as the value of a flag that does not name the case, such as --output, does no harm.
    const bool has_loose_variable =
        std::ranges::adjacent_find(words, [&](const auto& before, const auto& word) {
          return is_placeholder(word) && !word.starts_with("--output") && !before.starts_with("--output");
        }) != words.end();
    return has_loose_variable ? only_device : command;
  } catch (const UserError&) {
    return std::ranges::any_of(words, is_placeholder) ? only_device : PastedCommand{.damaged = true};
  }
}

}  // namespace assay::import
