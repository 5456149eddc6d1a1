#include <fmt/format.h>

#include "core/fuzz/generator.h"

namespace assay::fuzz {
namespace {

constexpr std::size_t kWidestLineOfNumbers = 100;

constexpr const char* kProgramFile = R"("""fuzz:{name}, from version {version} of Assay's generator.

`assay run FILE --mode {mode}{flags}` judges it.
`python FILE [DEVICE]` shows where eager and compiled results differ, if only by rounding.
"""

import sys
from math import inf, nan

import torch
import torch.nn.functional as F


class Program(torch.nn.Module):
    def forward(self, {inputs}):
{body}        return [{outputs}]


def tensor(dtype, shape, strides, offset, size, numbers):
    memory = torch.tensor(numbers, dtype=dtype).repeat(size // len(numbers) + 1)[:size].clone()
    return memory.as_strided(shape, strides, offset).detach()


def build():
{builder}    return Program(), [{inputs}]


def results(form):
    with torch.device(sys.argv[1] if sys.argv[1:] else "cpu"):
        program, inputs = build()
{marks}    outputs = form(program)(*inputs)
    if roots := [output for output in outputs if output.requires_grad]:
        torch.autograd.backward(roots, [torch.ones_like(root) for root in roots])
    found = dict(zip("{outputs}".split(", "), outputs)) | dict(zip("{inputs}".split(", "), inputs))
    return found | {{f"{{name}}.grad": x.grad for name, x in found.items() if x.is_leaf and x.grad is not None}}


if __name__ == "__main__":
    eager, compiled = results(lambda f: f), results(lambda f: torch.compile(f, dynamic={dynamic}))
    for name in eager:
        try:
            torch.testing.assert_close(compiled.get(name), eager[name], equal_nan=True)
        except (AssertionError, TypeError) as difference:
            print(f"{{name}}: {{difference}}\neager {{eager[name]}}\ncompiled {{compiled.get(name)}}\n")
)";

// Three digits are easy to read, and tie more often than random bits do.
std::string number_text(double number, Dtype dtype) {
  if (is_in(dtype, kWhole)) return fmt::format("{}", static_cast<std::int64_t>(number));
  const std::string text = fmt::format("{:.3g}", number);
  return text == "-0" ? "-0.0" : text;
}

std::string input_text(const Value& value, bool is_training) {
  const auto& [placement, numbers] = value.contents.value();  // NOLINT(bugprone-unchecked-optional-access)
  std::string text = fmt::format("    {} = tensor({}, [{}], [{}], {}, {}, [", value.name,
                                 torch_name(value.type.dtype), fmt::join(placement.shape, ", "),
                                 fmt::join(placement.strides, ", "), placement.offset, placement.storage);
  std::size_t line_start = 0;
  for (const double& number : numbers) {
    if (text.size() - line_start > kWidestLineOfNumbers) {
      text.back() = '\n';
      line_start = text.size();
      text += "        ";
    }
    text += number_text(number, value.type.dtype) + (&number == &numbers.back() ? "" : ", ");
  }
  return text + "])" + (is_training && is_in(value.type.dtype, kFloats) ? ".requires_grad_()\n" : "\n");
}

std::string names_text(const Program& program, const std::vector<int>& ids) {
  std::string text;
  for (const int id : ids) text += (text.empty() ? "" : ", ") + program.values[id].name;
  return text;
}

}  // namespace

std::string source_of(const Program& program) {
  std::string builder;
  std::string body;
  std::string marks;
  int position = 0;
  for (const int id : program.inputs()) {
    if (program.dynamic == "batch" && element_count(program.values[id].type.shape).varies())
      marks += fmt::format("    torch._dynamo.maybe_mark_dynamic(inputs[{}], 0)\n", position++);
    if (program.values[id].contents) builder += input_text(program.values[id], program.is_training);
  }
  for (const Statement& statement : program.statements) {
    if (statement.is_in_builder) {
      builder += "    " + statement.text + "\n";
    } else if (statement.result == kNoValue) {
      body += "        " + statement.text + "\n";
    } else {
      const Type& type = program.values[statement.result].type;
      body += fmt::format("        {}  # {} [{}]\n", statement.text, torch_name(type.dtype),
                          fmt::join(in_first_call(type.shape), ", "));
    }
  }
  return fmt::format(kProgramFile, fmt::arg("name", program.name.text()),
                     fmt::arg("version", kGeneratorVersion),
                     fmt::arg("mode", program.is_training ? "training" : "inference"),
                     fmt::arg("flags", program.dynamic.empty() ? "" : " --dynamic " + program.dynamic),
                     fmt::arg("dynamic", program.dynamic == "all" ? "True" : "None"),
                     fmt::arg("marks", marks), fmt::arg("inputs", names_text(program, program.inputs())),
                     fmt::arg("outputs", names_text(program, program.outputs())), fmt::arg("body", body),
                     fmt::arg("builder", builder));
}

}  // namespace assay::fuzz
