#include "core/repro/listing.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/judge/gates.h"

namespace assay::repro {
namespace {

// A statistic this far past its limit stays past it on another machine.
constexpr double kClearMargin = 2;
constexpr double kMostLooseness = 8;

std::string function_text(std::string_view signature, const Lines& body, std::string_view returned) {
  return fmt::format("def {}:\n    {}\n    return {}\n", signature, fmt::join(body, "\n    "), returned);
}

double to_three_digits(double value) { return Json::parse(fmt::format("{:.3g}", value)).get<double>(); }

}  // namespace

void from_json(const Json& json, Listing& listing) {
  listing = {json.at("parameters"), json.at("statements"),     json.at("returned"), json.at("device"),
             json.at("autocast"),   json.at("differentiates"), json.at("draws"),    json.at("calls_model")};
}

Lines program_lines(const Listing& listing) {
  Lines lines{fmt::format("def program({}):", fmt::join(listing.parameters, ", "))};
  for (const std::string& statement : listing.statements) lines.push_back("    " + statement);
  lines.push_back(
      listing.calls_model
          ? fmt::format("    return [y for y in torch.utils._pytree.tree_leaves({}) if torch.is_tensor(y)]",
                        listing.returned)
          : "    return " + listing.returned);
  return lines;
}

Lines step_lines(const Listing& listing) {
  Lines lines;
  Lines contexts;
  if (listing.draws) lines.emplace_back("torch.manual_seed(0)");
  if (listing.calls_model) {
    lines.emplace_back("inputs = [*inputs, *module.parameters(), *module.buffers()]");
    if (!listing.differentiates) contexts.emplace_back("torch.no_grad()");
  }
  if (!listing.autocast.empty()) {
    contexts.push_back(fmt::format("torch.autocast({}, {})", Json(listing.device).dump(), listing.autocast));
  }
  if (!contexts.empty()) lines.push_back(fmt::format("with {}:", fmt::join(contexts, ", ")));
  const std::string arguments =
      listing.calls_model ? fmt::format("inputs[:{}]", listing.parameters.size()) : "inputs";
  lines.push_back(fmt::format("{}results = [*function(*{}){}]", contexts.empty() ? "" : "    ", arguments,
                              listing.differentiates ? "" : ", *inputs"));
  if (!listing.differentiates) return lines;
  lines.insert(lines.end(),
               {"roots, leaves = ([t for t in group if t.requires_grad] for group in (results, inputs))",
                "seeds = [(torch.arange(y.numel()) % 13 - 3).view(y.shape).to(y) / 64 for y in roots]",
                "results += [*inputs, *torch.autograd.grad(roots, leaves, seeds, materialize_grads=True)]"});
  return lines;
}

Lines error_lines() {
  return {"same = (got.double() == expected) | (got.isnan() & expected.isnan()) | rounding.isinf()",
          "z = ((got.double() - expected) / rounding).nan_to_num(1e12, 1e12, -1e12).masked_fill(same, 0)"};
}

std::string module_text(const Listing& listing) {
  return fmt::format("import math, operator, torch\n{}\n{}{}", fmt::join(program_lines(listing), "\n"),
                     function_text("step(function, inputs)", step_lines(listing), "results"),
                     function_text("errors(got, expected, rounding)", error_lines(), "z"));
}

std::optional<Gate> choose_gate(const Evidence& evidence,
                                const std::function<double(const std::string&)>& measure) {
  const double few = 1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(evidence.elements, 1)));
  std::vector<Gate> gates{
      {"worst error", "z.abs().max()", judge::kWorstGate},
      {"RMS error", "z.square().mean().sqrt()", std::lerp(judge::kRmsGate, judge::kWorstGate, few)}};
  if (evidence.leans) {
    const std::string clipped = fmt::format("z.clamp(-{0}, {0})", judge::kBiasClip);
    const double limit = judge::kBiasGate + judge::kBiasClip * few;
    gates.push_back(
        {"gain", fmt::format("({} * expected.sign().nan_to_num()).mean().abs()", clipped), limit});
    gates.push_back({"offset", clipped + ".mean().abs()", limit});
  }
  std::optional<Gate> best;
  double best_margin = 1;
  for (Gate& gate : gates) {
    const double margin = measure(gate.statistic) / gate.limit;
    if (!(margin > best_margin)) continue;
    // Sound arithmetic may come nearer to the limit in these cases, so the limit moves towards the fault.
    const double looseness =
        evidence.loose || evidence.leans ? std::min(std::sqrt(margin), kMostLooseness) : 1;
    gate.limit = to_three_digits(gate.limit * looseness);
    best = gate;
    best_margin = margin;
    if (margin > kClearMargin) break;
  }
  return best;
}

}  // namespace assay::repro
