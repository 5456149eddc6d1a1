// What every command shares about bad usage.
#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace assay::cli {

// Parses `arguments` and runs the chosen command. Bad usage throws UserError, with the nearest valid flag or
// command. Asking for help or the version throws CLI::Success.
void parse(CLI::App& app, std::vector<std::string> arguments);

// -f and --format, which take one of `formats`. The first is the default.
void add_format_flag(CLI::App& command, std::string& format, const std::vector<std::string>& formats);

// Keeps the help from showing "RUN TEXT" for RUN.
void hide_positional_types(CLI::App& app);

// The arguments that Assay was started with, after the program's name.
std::vector<std::string>& command_line();
// Those after the first "--", as typed. The parser would read one such as "[a,b]" as a list.
std::vector<std::string> words_after_dashes();

}  // namespace assay::cli
