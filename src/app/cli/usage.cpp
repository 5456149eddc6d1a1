#include "app/cli/usage.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "app/formats/scenario.h"
#include "app/plan/names.h"
#include "app/text/nearest.h"
#include "app/text/strings.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay::cli {
namespace {

std::vector<std::string> flags_of(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const auto* option : command.get_options()) {
    if (option->get_group().empty()) continue;  // hidden
    for (const auto& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
}

std::vector<std::string> commands_of(const CLI::App& app) {
  std::vector<std::string> names;
  for (const auto* command : app.get_subcommands([](const CLI::App* /*any*/) { return true; }))
    names.push_back(command->get_name());
  return names;
}

// Upstream's --training is nearest in spelling to --train-mode, which is something else.
std::string unknown_flag(const CLI::App& command, const std::string& flag) {
  const auto flags = flags_of(command);
  const auto name = std::string_view(flag).substr(std::min(flag.find_first_not_of('-'), flag.size()));
  const auto has = [&](const char* wanted) { return std::ranges::count(flags, wanted) > 0; };
  if (const auto mode = mode_named(name); !mode.empty() && has("--mode"))
    return text::unknown_name("flag", flag, {"--mode " + mode});
  if (const auto dtype = dtype_named(name); !dtype.empty() && has("--dtype"))
    return text::unknown_name("flag", flag, {"--dtype " + dtype_on(dtype, "cpu")});
  return text::unknown_name("flag", flag, flags);
}

// A word that nothing took is the likeliest cause of any parse error, a missing option included.
std::string usage_mistake(const CLI::App& app, const CLI::ParseError& error) {
  const auto chosen = app.get_subcommands();
  const CLI::App& command = chosen.empty() ? app : *chosen.front();
  const auto left_over = command.get_allow_extras() ? app.remaining() : app.remaining(true);
  for (const auto& word : left_over) {
    if (word.starts_with('-') && word != "--") return unknown_flag(command, word.substr(0, word.find('=')));
    if (chosen.empty()) return text::unknown_name("command", word, commands_of(app));
  }
  if (chosen.empty() && !commands_of(app).empty()) return "name a command; `assay --help` lists them";
  return fmt::format("{}; see `assay {} --help`", error.what(), command.get_name());
}

}  // namespace

void parse(CLI::App& app, std::vector<std::string> arguments) {
  std::ranges::reverse(arguments);  // CLI11 takes them from the back
  try {
    app.parse(arguments);
  } catch (const CLI::Success&) {
    throw;
  } catch (const CLI::ParseError& error) {
    throw UserError(usage_mistake(app, error));
  }
}

void add_format_flag(CLI::App& command, std::string& format, const std::vector<std::string>& formats) {
  format = formats.front();
  const auto choose = [&format, formats](const std::string& typed) {
    format = plan::checked_name("format", lowercase(typed) == "md" ? "markdown" : typed, formats);
  };
  command
      .add_option_function<std::string>("-f,--format", choose,
                                        fmt::format("{} (default {})", in_words(formats, "or"), format))
      ->type_name("NAME");
}

void hide_positional_types(CLI::App& app) {
  for (auto* command : app.get_subcommands([](CLI::App* /*any*/) { return true; })) {
    for (auto* option : command->get_options()) {
      if (option->get_positional()) option->type_name("");
    }
  }
}

std::vector<std::string>& command_line() {
  static std::vector<std::string> arguments;
  return arguments;
}

std::vector<std::string> words_after_dashes() {
  const auto dashes = std::ranges::find(command_line(), "--");
  return {dashes == command_line().end() ? dashes : dashes + 1, command_line().end()};
}

}  // namespace assay::cli
