#include "app/repro/script.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <kainjow/mustache.hpp>
#include <nlohmann/json.hpp>

#include "core/explain/explain.h"
#include "core/results/json.h"

namespace assay::repro {
namespace {

namespace mustache = kainjow::mustache;

constexpr std::ptrdiff_t kMostScriptLines = 39;
constexpr int kCudaGraphCalls = 3;  // a warm-up, a recording and a replay

// Python reads a JSON string as the same text.
std::string python_literal(const std::string& text) { return json_text(text); }

mustache::data as_list(const Lines& lines) { return mustache::list(lines.begin(), lines.end()); }

void append_lines(Lines& lines, const Lines& more) { lines.insert(lines.end(), more.begin(), more.end()); }

std::string imports_for(const Draft& draft, bool loads_files, bool crashes) {
  Lines modules;
  if (crashes) modules.emplace_back("faulthandler");
  for (const std::string module : {"math", "operator"}) {
    const auto uses = [&](const std::string& line) {
      return line.find("= " + module + ".") != std::string::npos;
    };
    if (std::ranges::any_of(draft.listing.statements, uses)) modules.push_back(module);
  }
  append_lines(modules, {"os", "sys"});
  if (loads_files) modules.emplace_back("types");
  return fmt::format("{}", fmt::join(modules, ", "));
}

Lines variables_for(const Draft& draft, platform::Variables variables) {
  // No cache is keyed by everything that a preload or a rebuilt PyTorch can change.
  if (!draft.compile_arguments.empty()) variables["TORCHINDUCTOR_FORCE_DISABLE_CACHES"] = "1";
  Lines entries;
  for (const auto& [name, value] : variables)
    entries.push_back(python_literal(name) + ": " + python_literal(value));
  return entries.empty() ? Lines() : Lines{fmt::format("{{{}}}", fmt::join(entries, ", "))};
}

std::string set_up_text(const Draft& draft, const ScriptContext& context) {
  Lines lines;
  for (const Preload& preload : draft.preloads) {
    if (!preload.folder.empty())
      lines.push_back(fmt::format("sys.path.append({})", python_literal(preload.folder)));
    lines.push_back(preload.file.empty() ? fmt::format("__import__({})", python_literal(preload.name))
                                         : fmt::format("load({}, {})", python_literal(preload.name),
                                                       python_literal(preload.file)));
  }
  if (context.imports_model)
    lines.push_back(fmt::format("load(\"user_model\", {})", python_literal(draft.builder.file)));
  if (draft.listing.device != "cpu") {
    lines.push_back(
        fmt::format("torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32, "
                    "torch.backends.cudnn.deterministic = {0}, {0}, True",
                    context.settings.tf32 ? "True" : "False"));
  }
  if (context.settings.loss == "upstream")
    lines.emplace_back("torch.use_deterministic_algorithms(True, warn_only=True)");
  append_lines(lines, draft.set_up);
  return lines.empty() ? "" : fmt::format("{}\n\n", fmt::join(lines, "\n"));
}

Lines model_lines(const Draft& draft, const ScriptContext& context) {
  const Settings& settings = context.settings;
  Lines arguments;
  if (draft.builder.takes_seed) arguments.push_back(fmt::format("seed={}", context.seed));
  if (draft.builder.takes_batch_size && settings.batch_size > 0)
    arguments.push_back(fmt::format("batch_size={}", settings.batch_size));
  std::string placing;
  for (const auto& [dtype, cast] : {std::pair("float32", "float"),
                                    {"float16", "half"},
                                    {"bfloat16", "bfloat16"},
                                    {"amp_bf16", "float"},
                                    {"amp_fp16", "float"}}) {
    if (context.key.dtype == dtype) placing += fmt::format(".{}()", cast);
  }
  placing += fmt::format(".to({}{})", python_literal(draft.listing.device),
                         settings.channels_last ? ", memory_format=torch.channels_last" : "");
  if (settings.eval_mode || (settings.train_mode && context.key.mode == "training"))
    placing += settings.eval_mode ? ".eval()" : ".train()";
  return {fmt::format("torch.manual_seed({})", context.seed),
          fmt::format("module = sys.modules[\"user_model\"].{}({})[0]{}", draft.builder.name,
                      fmt::join(arguments, ", "), placing)};
}

std::string input_expression(const StoredInput& input) {
  std::string text =
      fmt::format(fmt::runtime(input.on_host ? "saved[\"{}\"].clone()" : "data[\"{}\"]"), input.name);
  if (input.facts.dtype.starts_with("complex")) text += fmt::format(".view(torch.{})", input.facts.dtype);
  if (!input.is_plain)
    text += fmt::format(".as_strided({}, {}, {})", input.facts.shape, input.facts.strides, input.offset);
  if (input.requires_grad) text += input.is_plain ? ".requires_grad_()" : ".detach().requires_grad_()";
  return text;
}

Lines input_lines(const std::vector<StoredInput>& inputs, bool one_each) {
  Lines lines;
  for (const StoredInput& input : inputs) {
    lines.push_back(one_each
                        ? fmt::format("    {},  # {}", input_expression(input), tensor_label(input.facts))
                        : input_expression(input));
  }
  if (!one_each || inputs.size() < 2) {
    const std::string comment =
        inputs.empty() ? "" : "  # " + tensor_label(inputs[0].facts) + (inputs.size() > 1 ? ", ..." : "");
    return one_each ? input_lines(inputs, false)
                    : Lines{fmt::format("inputs = [{}]{}", fmt::join(lines, ", "), comment)};
  }
  lines.insert(lines.begin(), "inputs = [");
  lines.emplace_back("]");
  return lines;
}

std::string title_for(const ScriptContext& context) {
  std::string title =
      fmt::format("{}. {} while that is so, and {}with 0 once it is fixed.", context.claim,
                  context.crash ? "Fails in the same way" : "Exits with 1", context.crash ? "exits " : "");
  if (!context.withheld.empty()) title += fmt::format(" The run also set {}.", in_words(context.withheld));
  return python_literal(title);
}

// Python for what `Errors::measure` computes.
mustache::object gate_texts(const Gate& gate) {
  const std::string clipped = fmt::format("z.clamp(-{0}, {0})", judge::kBiasClip);
  const std::array<std::pair<std::string, std::string>, 4> statistics{{
      {"worst error", "z.abs().max()"},
      {"RMS error", "z.square().mean().sqrt()"},
      {"gain", fmt::format("({} * expected.sign().nan_to_num()).mean().abs()", clipped)},
      {"offset", clipped + ".mean().abs()"},
  }};
  const auto& [name, statistic] = statistics.at(static_cast<std::size_t>(gate.statistic));
  return {{"name", name}, {"statistic", statistic}, {"limit", fmt::format("{}", gate.limit)}};
}

Lines crash_lines(const Crash& crash) {
  return {fmt::format("print(\"{}\", flush=True)", kCallingLine),
          crash.is_hang()
              ? fmt::format("faulthandler.dump_traceback_later({}, exit=True)", crash.patience_seconds)
              : "faulthandler.enable()"};
}

std::string function_text(const Draft& draft) {
  if (draft.compile_arguments.empty()) return "program";
  const std::string compiled =
      draft.listing.shipping.empty()
          ? fmt::format("torch.compile(program, {})", fmt::join(draft.compile_arguments, ", "))
          : "shipped";
  return fmt::format("program if \"{}\" in sys.argv else {}", kEagerFlag, compiled);
}

std::string render_script(const Draft& draft, const ScriptContext& context, bool input_on_each_line) {
  static const std::string kTemplate{
#include "resources/repro.py.mustache.inc"
  };
  const bool is_complex = draft.dtype.starts_with("torch.complex");
  const bool loads_files =
      context.imports_model ||
      std::ranges::any_of(draft.preloads, [](const Preload& one) { return !one.file.empty(); });
  Lines step = draft.listing.calls_model ? model_lines(draft, context) : Lines();
  append_lines(step, input_lines(draft.inputs, input_on_each_line));
  if (context.crash) append_lines(step, crash_lines(*context.crash));
  append_lines(step, draft.listing.step);
  const std::string real_dtype = draft.dtype + (is_complex ? ".to_real()" : "");

  mustache::data data;
  data.set("title", title_for(context));
  data.set("imports", imports_for(draft, loads_files, context.crash.has_value()));
  data.set("variables", as_list(variables_for(draft, context.variables)));
  data.set("loads_files", mustache::data(loads_files));
  data.set("set_up", set_up_text(draft, context));
  Lines program = draft.listing.program;
  append_lines(program, draft.listing.shipping);
  data.set("program", fmt::format("{}", fmt::join(program, "\n")));
  data.set("function", function_text(draft));
  data.set("calls", std::to_string(std::max(draft.calls, context.settings.cudagraphs ? kCudaGraphCalls : 1)));
  data.set("device", python_literal(draft.listing.device));
  data.set("step", as_list(step));
  data.set("dtype", real_dtype);
  data.set("crashes", mustache::data(context.crash.has_value()));
  data.set("result", std::to_string(draft.result));
  data.set("is_complex", mustache::data(is_complex));
  data.set("wrong",
           kWrongPrefix + (draft.test.empty() ? "" : fmt::format("in the test that {}, ", draft.test)));
  if (draft.gate) data.set("gate", gate_texts(*draft.gate));
  // A line that only opens or closes a section is no line of the script.
  std::string layout = kTemplate;
  RE2::GlobalReplace(&layout, R"((?m)^(\{\{[#^/]\w+\}\})\n)", R"(\1)");
  mustache::mustache page(layout);
  page.set_custom_escape([](const std::string& python) { return python; });
  return page.render(data);
}

}  // namespace

std::string script_text(const Draft& draft, const ScriptContext& context) {
  const std::string roomy = render_script(draft, context, true);
  const bool fits =
      std::ranges::count(roomy, '\n') <= kMostScriptLines || draft.listing.statements.size() > 1;
  return fits ? roomy : render_script(draft, context, false);
}

}  // namespace assay::repro
