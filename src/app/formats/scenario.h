// The words that people and upstream's scripts use for suites, dtypes, modes and devices.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/results/case.h"

namespace assay {

// A field of an imported case that its source does not state.
inline constexpr const char* kUnknown = "unknown";
// Autocast with the device's default dtype.
inline constexpr const char* kDefaultAmp = "amp";

inline const std::vector<std::string> kSuites{"timm", "torchbench", "huggingface"};
// The suites that upstream lacks. Their names are ordinary words, which mean nothing in prose or in a path.
inline const std::vector<std::string> kOwnSuites{"llm", kOpsSuite, kFuzzSuite};
// What `--dtype all` means in the ops suite.
inline const std::vector<std::string> kOpDtypes{"float32",   "float16",    "bfloat16", "float64",
                                                "complex64", "complex128", "int8",     "int16",
                                                "int32",     "int64",      "uint8",    "bool"};
// The devices that are recognised in other people's text, as alternatives for a regular expression.
inline constexpr const char* kDeviceWords = "cpu|cuda|xpu|mps|hpu|npu|mtia|xla|mlu|musa";

// Each gives Assay's name for a word in any letter case, or an empty string.
std::string suite_named(std::string_view word);
std::string any_suite_named(std::string_view word);  // where only a suite can stand
std::string dtype_named(std::string_view word);
std::string mode_named(std::string_view word);

// In lower case, with each autocast dtype as one word: "amp-fp16", "AMP (bf16)", "bf16_amp", and both of
// "amp_fp16/bf16".
std::string with_whole_amp_names(std::string_view text);

// "timm_models" for timm; the others are the same.
std::string upstream_suite_name(const std::string& suite);
// Resolves kDefaultAmp, and leaves other dtypes as they are.
std::string dtype_on(const std::string& dtype, const std::string& device);

// The scenario words in a text, each once, in order.
struct Mentions {
  std::vector<std::string> suites;
  std::vector<std::string> dtypes;
  std::vector<std::string> modes;
  std::vector<std::string> devices;
  int other_words = 0;

  [[nodiscard]] bool empty() const {
    return suites.empty() && dtypes.empty() && modes.empty() && devices.empty();
  }
  // The fields that have exactly one value.
  [[nodiscard]] CaseKey single() const;
};
// In a text, "timm_regnet" is one word and names no suite.
Mentions mentions_in(std::string_view text);
// In a label such as "inductor_timm_models_amp_bf16_training", underscores separate words.
Mentions mentions_in_label(std::string_view label);

// What a file's name, or else the folders of Intel's layout, say about the cases in it.
CaseKey scenario_of_file(const std::filesystem::path& path);

// `key` with its empty fields taken from `fallback`.
CaseKey completed(CaseKey key, const CaseKey& fallback);

}  // namespace assay
