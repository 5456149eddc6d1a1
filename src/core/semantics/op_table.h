// Everything that Assay knows of an op by its name. No other code tests an op's name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace assay::semantics {

// What kind of arithmetic an op is, which decides how much rounding it is allowed.
enum class Kind {
  kMove,         // copies or selects values
  kRanking,      // selects values, in an order that is unspecified among ties
  kRounded,      // one correctly rounded operation
  kFunction,     // an elementary function or a short formula
  kSum,          // accumulates terms; also the default for an op with no row
  kResample,     // a weighted sum at computed coordinates
  kProduct,      // a matrix product
  kConvolution,  //
  kAttention,    // a fused layer that rounds its intermediate values to the storage dtype
};

// How the length of an op's longest sum follows from the shapes of its tensors.
enum class Terms {
  kReduced,       // the elements that fall on one result
  kInnerOfFirst,  // the last axis of the first operand
  kInnerOfPair,   // the last axis of the last operand but one
  kTaps,
  kTapsOrPositions,  // a weight's gradient sums over the batch and every position
  kLongestAxis,
  kElementsOfFirst,
  kNone,  // it multiplies, so that the noise on each operand adds up by itself
};

// What a product multiplies, which decides the weaker arithmetic that its kernels may use.
enum class Factors {
  kPlain,
  kScaledFloats,    // fp8 or fp4, which tensor cores add up in a short accumulator
  kIntegerWeights,  // which a kernel may dequantise to the dtype of the other factor
  kIntegers,        // on both sides, so that their sums are exact
};

enum class Role {
  kComputes,
  kView,        // gives a view or does bookkeeping, although its schema does not say so
  kAllocates,   // gives memory that it has not set
  kMeasures,    // gives a size
  kReadsValue,  // gives an element to Python
  kDraws,       // gives random numbers and nothing else
  kWrapsDraw,   // calls a random op so that a checkpoint can draw the same numbers again
  kOrders,      // only keeps the one op in its body in order with others
  kComposed,    // a custom op or control flow, which is judged through the ops that it calls
};

struct Row {
  // How it rounds.
  Kind kind = Kind::kSum;
  Terms terms = Terms::kReduced;
  Factors factors = Factors::kPlain;
  bool cancels = false;           // its formula cancels against a value near one, so its accuracy is absolute
  bool scatters = false;          // it adds into its result in memory, and so rounds each partial sum
  bool normalises = false;        // its sums have no long runs of one sign
  bool loses_infinities = false;  // its usual algorithms, such as Welford's, may turn one into NaN
  bool mixes = false;  // every operand passes through every result, whose errors follow the largest of them
  bool takes_extreme = false;  // it finds the largest element, which softmax subtracts from that same element
  bool centres = false;        // it takes a mean, which later code subtracts from the same values
  bool stores_number = false;  // of its arguments, as a constant of its result's dtype
  bool counts = false;         // on small whole numbers, such as counts held in floats, it is exact
  bool has_conventions = false;  // languages define it differently, as they do a remainder's sign
  bool keeps_whole = false;      // on whole numbers, its float64 kernel gives what its integer kernel must

  // What it does to memory.
  Role role = Role::kComputes;
  bool copies = false;             // its result has the values of its operand
  bool casts = false;              // the same, in another dtype
  bool copies_into = false;        // it is how a graph writes a new value to an input
  bool makes_constant = false;     // its operand is a literal of the program
  bool reads_only_shape = false;   // of its first operand
  bool overwrites_first = false;   // its result is its first operand with some or all elements replaced
  bool addresses_storage = false;  // it may read memory beyond the view that it is given
  bool leaves_unset = false;       // its reference has NaN where it need not write
  bool adds_bias = false;          // a compiler may split off the addition of its third operand

  // What it may be given.
  bool takes_any_indices = false;  // however many and however often each, and its CPU kernel checks them
  bool iterates = false;           // as many times as its last tensor says
  int coordinates = -1;            // the position of an operand that says where to sample

  // Each names a function in python/assay/semantics.
  std::string_view reference;       // its value in fp64; empty for its own fp64 kernel
  std::string_view second_opinion;  // empty for PyTorch's decomposition, or the CPU's kernel
  std::string_view in_steps;        // the steps in which some kernels round; empty for its decomposition
  std::string_view draws;           // the family of distributions that it draws from
  std::string_view validity;        // the identities that every right answer satisfies
  std::string_view differentiates;  // what PyTorch's gradient is the derivative of, if not of the op

  std::string_view why_no_reference;  // completes a sentence that starts with the op's name
  // Results by position.
  std::vector<int> drawn;    // random numbers or generator state, which the reference is given
  std::vector<int> scratch;  // left partly unset, or laid out as each kernel likes
  int chosen = -1;           // one of several right answers, which the reference is shown

  // From the name.
  std::string plain_name;  // with no namespace, and of the op that an in-place or foreach form stands for
  bool in_place = false;
  bool foreach = false;
};

// `op` is "namespace.name". In-place and foreach forms share the row of their plain op. An op of PyTorch's
// own that has no row is a sum, or a function if PyTorch tags it as pointwise. Anybody else's is kComposed.
Row row_of(std::string_view op, bool pointwise = false);

// Every op that has a row. "namespace.*" stands for all of a namespace's.
std::vector<std::string> listed_ops();

}  // namespace assay::semantics
