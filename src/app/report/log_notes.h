// What a case's log says about how its code was compiled.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace assay {

struct LogNotes {
  std::vector<std::string> debug_traces;  // folders that Inductor wrote, on the machine of the run
  std::vector<std::string> compiler;      // register spills, warnings and fallbacks; repeats are counted
};

LogNotes notes_in_log(std::string_view log);

}  // namespace assay
