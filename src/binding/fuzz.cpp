// Generated programs, by their names.
#include <nanobind/stl/string.h>

#include "binding/topics.h"
#include "core/fuzz/generator.h"
#include "core/user_error.h"

namespace assay::binding {
namespace {

fuzz::Program program_named(const std::string& text) {
  const auto name = fuzz::Name::parse(text);
  if (!name) throw UserError("no program is named " + text);
  return fuzz::generate(*name);
}

}  // namespace

void bind_fuzz(nanobind::module_& module) {
  module.def("fuzz_source", [](const std::string& name) { return fuzz::source_of(program_named(name)); });
  module.def("fuzz_case", [](const std::string& name, const CaseRequest& base) {
    return fuzz::case_of(program_named(name), base);
  });
}

}  // namespace assay::binding
