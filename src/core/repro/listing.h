// The Python that a reproducer consists of. The search runs these same lines, so it judges what gets written.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/results/json.h"

namespace assay::repro {

using Lines = std::vector<std::string>;

struct Listing {
  Lines parameters;
  Lines statements;
  std::string returned;
  std::string device;
  std::string autocast;         // a dtype, as in "torch.bfloat16"; empty for none
  bool differentiates = false;  // the results include the gradients of the inputs that require one
  bool draws = false;           // some op is random
  bool calls_model = false;     // `returned` calls `module`, whose state follows the parameters in `inputs`
};
void from_json(const Json& json, Listing& listing);

// `def program(...)`, which is what gets compiled.
Lines program_lines(const Listing& listing);
// From `function` and `inputs` to `results`: the outputs, the inputs as they are left, and the gradients.
Lines step_lines(const Listing& listing);
// From `got`, `expected` and `rounding` to `z`: each element's error, in standard deviations of its envelope.
Lines error_lines();
// A module with `program`, `step(function, inputs)` and `errors(got, expected, rounding)`.
std::string module_text(const Listing& listing);

// The test that tells the fault from rounding: it is there while `statistic` exceeds `limit`.
struct Gate {
  std::string name;
  std::string statistic;  // an expression of `z` and `expected`
  double limit = 0;
};

struct Evidence {
  std::int64_t elements = 0;
  bool leans = false;  // the audit's bias gate found the fault
  bool loose = false;  // the audit allows this result more than it would a single op
};

// The plainest gate that the wrong result trips, if any. `measure` evaluates a statistic for that result.
std::optional<Gate> choose_gate(const Evidence& evidence,
                                const std::function<double(const std::string&)>& measure);

}  // namespace assay::repro
