// One fault seen in one case.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

namespace assay {

// Scores are capped so that JSON can hold them. The cap itself means that no amount of rounding could
// explain the result: a wrong integer, shape or NaN.
inline constexpr double kMaxScore = 1e12;

enum class Grade { kWrong, kImprecise };
enum class Side { kEager, kCompiled };
enum class Stage { kOp, kDynamo, kAot, kGraphPass, kKernel, kProgram };

struct TensorFacts {
  std::string dtype;  // PyTorch's name without the prefix: bfloat16, int64
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  int alignment = 0;  // largest power of two, up to 64, that divides the address

  auto operator<=>(const TensorFacts&) const = default;
};

struct WrongElement {
  std::vector<std::int64_t> index;
  std::string expected;  // text, since NaN and infinity are common here
  std::string observed;
};

// Where in one tensor the errors lie.
struct ErrorMap {
  std::int64_t wrong = 0;  // elements outside their envelope
  std::int64_t total = 0;
  std::vector<WrongElement> worst;
  std::vector<std::string> patterns;  // in words: "every 4th index of axis 1, from 1"
  // The tensor folded into a small picture, row by row: the percentage of each cell that is wrong.
  int rows = 0;
  int columns = 0;
  std::vector<int> cells;
};

struct Finding {
  Grade grade = Grade::kWrong;
  Side side = Side::kEager;
  Stage stage = Stage::kOp;
  std::vector<std::string> ops;  // "aten.mean"; the likeliest culprit first
  std::string kernel;
  std::string pass;  // the graph pass, where known
  std::string module;
  std::string source;  // "norm_act.py:115"
  double score = 0;
  std::string cause;  // filled in by triage

  std::string gate;    // what tripped: rms, worst, bias, mismatch or shape
  std::string reason;  // one sentence; for an imprecise finding, names the weaker arithmetic
  bool backward = false;
  int bad_calls = 1;  // calls or kernels that showed this fault
  int bad_runs = 1;   // of `runs` repeats on the same inputs; fewer means a race
  int runs = 1;
  std::int64_t seed = 0;
  std::int64_t sample = -1;  // in the ops suite, the number of the first that showed it
  std::string variation;     // that sample's call, in words

  // In a running program, where it first showed.
  std::int64_t call = 0;  // which of the calls like it, from 1
  int rank = -1;
  std::string test;  // pytest's name for it

  // The worst call.
  std::vector<TensorFacts> inputs;
  TensorFacts output;
  ErrorMap errors;

  // A folder inside the case's evidence folder, or empty. It may hold kernel.txt, graph.txt, fragment.json
  // with inputs.safetensors (the ops at fault), and launch.json with launch.safetensors (the whole launch).
  std::string evidence;
};

}  // namespace assay
