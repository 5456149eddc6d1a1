#include "app/cli/usage.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "app/text/nearest.h"
#include "core/user_error.h"

namespace assay::cli {
namespace {

std::vector<std::string> flags_of(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const auto* option : command.get_options()) {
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

// A word that nothing took is the likeliest cause of any parse error, a missing option included.
std::string usage_mistake(const CLI::App& app, const CLI::ParseError& error) {
  const auto chosen = app.get_subcommands();
  const CLI::App& command = chosen.empty() ? app : *chosen.front();
  const auto left_over = command.get_allow_extras() ? app.remaining() : app.remaining(true);
  for (const auto& word : left_over) {
    if (word.starts_with('-') && word != "--") {
      return text::unknown_name("flag", word.substr(0, word.find('=')), flags_of(command));
    }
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

std::vector<std::string>& command_line() {
  static std::vector<std::string> arguments;
  return arguments;
}

}  // namespace assay::cli
