#include <fmt/format.h>

#include "core/explain/explain.h"

namespace assay {
namespace {

struct ReasonInWords {
  std::string_view because;  // completes "X is unchecked, as ..."
  std::string_view advice;
};

ReasonInWords words_for(Reason reason) {
  switch (reason) {
    case Reason::kNoReference:
      return {"it has no fp64 reference", "test it by other means"};
    case Reason::kOpaque:
      return {"it computes outside PyTorch's ops", "say what it should compute"};
    case Reason::kOwnWitness:
      return {"only its own kernel can compute it", "test it by other means"};
    case Reason::kNotStrided:
      return {"it is not plain strided memory", "run the same program on dense tensors"};
    case Reason::kUndetermined:
      return {"rounding alone could give any value", "use a wider dtype, or inputs further from a jump"};
    case Reason::kOtherDraws:
      return {"its random numbers could not be matched with compiled code's",
              "run the model in eval mode, or leave fallback_random on"};
    case Reason::kEagerFault:
      return {"an eager fault reaches it", "fix that fault, or add the kernels and rewrites checks"};
    case Reason::kNotCompiled:
      return {"no graph was compiled", "use --fullgraph to see why, or --checks ops to judge eager alone"};
    case Reason::kCompilerError:
      return {"a compiler error was suppressed", "turn off suppress_errors to see the error"};
    case Reason::kRecompileLimit:
      return {"the recompile limit was hit", "use --env TORCH_LOGS=recompiles to see what keeps changing"};
    case Reason::kOutOfReach:
      return {"Assay cannot see into this form of compiled code", "leave that check out of --checks"};
    case Reason::kNoBackward:
      return {"no output requires a gradient", "return something differentiable, or use --mode inference"};
    case Reason::kAllNan:
      return {"every result is NaN", "give the program inputs and weights that keep it finite"};
    case Reason::kNoResults:
      return {"it computes nothing", "return what the program computes"};
    case Reason::kUnreadable:
      return {"it is too large or deep to search for tensors", "return the tensors themselves"};
    case Reason::kFixedBatch:
      return {"the model does not take one", "leave out --dynamic"};
    case Reason::kNotSupported:
      return {"Assay does not make that check", "leave out the flag"};
    case Reason::kSideEffects:
      return {"to call it again could repeat a side effect",
              "give the model to `assay run` or `assay.check`"};
    case Reason::kUnwatched:
      return {"it ran where Assay could not watch", "have the same code run once where it can"};
    case Reason::kOtherRanks:
      return {"another rank's inputs did not arrive", "run all its ranks under one `assay exec`"};
    case Reason::kCutShort:
      return {"its process ended first", "let that process exit by itself"};
    case Reason::kHookMissing:
      return {"this PyTorch lacks something that Assay hooks", "upgrade Assay"};
    case Reason::kAuditFailed:
      return {"Assay itself failed", "report it to Assay, with the case's log"};
    case Reason::kUnstated:
      break;
  }
  return {"it could not be judged", "run the case again with this release"};
}

}  // namespace

std::string headline(const Unchecked& unchecked) {
  return fmt::format("{} is unchecked, as {}", short_op_name(unchecked.what),
                     words_for(unchecked.reason).because);
}

std::string advice_on(const Unchecked& unchecked) {
  std::string advice(words_for(unchecked.reason).advice);
  if (unchecked.reason == Reason::kOpaque) {
    // Only a custom op is named like one.
    const bool is_op = unchecked.what.find(' ') == std::string::npos;
    advice += fmt::format(", with assay.register_reference({}, reference)",
                          is_op ? "torch.ops." + unchecked.what : "the_function_that_launches_it");
  }
  return fmt::format("{}; or accept {} in the file given to --expect", advice,
                     unchecked.cause.empty() ? "its cause" : unchecked.cause);
}

std::string explain_unchecked(const CaseResult& result) {
  if (result.unchecked.empty()) return "";
  std::string text = "Unchecked, so neither passed nor failed:\n";
  for (const Unchecked& item : result.unchecked) {
    text += fmt::format("  {:<8} {}{}\n", item.check, headline(item),
                        item.count > 1 ? fmt::format(" ({} times)", count_label(item.count)) : "");
    if (!item.why.empty()) text += fmt::format("  {:<8} why: {}\n", "", item.why);
    text += fmt::format("  {:<8} to do: {}\n", "", advice_on(item));
  }
  return text;
}

}  // namespace assay
