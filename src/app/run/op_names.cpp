#include "app/run/op_names.h"

namespace assay::run {

plan::OpNames installed_op_names(EngineOptions options, const std::vector<std::string>& preloads) {
  options.device_indices.clear();
  const CaseRequest any_op{.key = {.suite = kOpsSuite, .device = "cpu"},
                           .settings = {.checks = {"ops"}, .preloads = preloads}};
  return Engine(options, {any_op}).stack().op_names;
}

}  // namespace assay::run
