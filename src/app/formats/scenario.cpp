#include "app/formats/scenario.h"

#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <unordered_map>

#include "app/text/strings.h"

namespace assay {
namespace {

struct ScenarioWord {
  std::vector<std::string> Mentions::*field;
  std::string name;
};

const ScenarioWord* scenario_word(std::string_view word) {
  static const auto vocabulary = [] {
    std::unordered_map<std::string, ScenarioWord> map;
    // The first spelling is Assay's own.
    const auto add = [&](auto field, std::initializer_list<const char*> spellings) {
      for (const char* spelling : spellings) map.emplace(spelling, ScenarioWord{field, *spellings.begin()});
    };
    add(&Mentions::suites, {"timm", "timm_models"});
    add(&Mentions::suites, {"torchbench", "torchbenchmark"});
    add(&Mentions::suites, {"huggingface", "hugging_face", "hf"});
    add(&Mentions::dtypes, {"float32", "fp32"});
    add(&Mentions::dtypes, {"float16", "fp16"});
    add(&Mentions::dtypes, {"bfloat16", "bf16"});
    add(&Mentions::dtypes, {"amp_bf16", "amp_bfloat16"});
    add(&Mentions::dtypes, {"amp_fp16", "amp_float16"});
    add(&Mentions::dtypes, {kDefaultAmp});
    // Assay cannot run these, but their results must not be filed under the dtype of an earlier heading.
    for (const char* other : {"int8", "int4", "fp8"}) add(&Mentions::dtypes, {other});
    add(&Mentions::dtypes, {kDtypeAsBuilt});
    add(&Mentions::modes, {"inference", "eval", "infer"});
    add(&Mentions::modes, {"training", "train"});
    for (const std::string_view device : split_on(kDeviceWords, "|"))
      add(&Mentions::devices, {std::string(device).c_str()});
    return map;
  }();
  const auto found = vocabulary.find(lowercase(word));
  return found == vocabulary.end() ? nullptr : &found->second;
}

std::string name_in(std::vector<std::string> Mentions::*field, std::string_view word) {
  const ScenarioWord* found = scenario_word(word);
  return found != nullptr && found->field == field ? found->name : "";
}

void add_mention(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
}

// Adds a word such as "bfloat16_training", if it is made of scenario words alone.
bool add_label(Mentions& mentions, std::string_view word) {
  const Mentions parts = mentions_in_label(word);
  if (parts.empty() || parts.other_words > 0) return false;
  for (const auto field : {&Mentions::suites, &Mentions::dtypes, &Mentions::modes, &Mentions::devices}) {
    for (const std::string& name : parts.*field) add_mention(mentions.*field, name);
  }
  return true;
}

Mentions mentions_among_words(std::string_view text, bool underscore_joins) {
  const auto in_word = [&](unsigned char c) {
    return std::isalnum(c) != 0 || (underscore_joins && c == '_');
  };
  const auto word_end = [&](std::size_t at) {
    while (at < text.size() && in_word(text[at])) ++at;
    return at;
  };
  Mentions mentions;
  for (std::size_t begin = 0; begin < text.size();) {
    std::size_t end = word_end(begin);
    if (end > begin) {
      const auto word = text.substr(begin, end - begin);
      const ScenarioWord* found = scenario_word(word);
      // Two words can be one name: "amp bf16", "hugging face".
      if (end < text.size() && (text[end] == ' ' || text[end] == '-' || text[end] == '_')) {
        const std::size_t next_end = word_end(end + 1);
        const auto pair = std::string(word).append("_").append(text.substr(end + 1, next_end - end - 1));
        if (const ScenarioWord* joined = scenario_word(pair)) {
          found = joined;
          end = next_end;
        }
      }
      if (found != nullptr) {
        add_mention(mentions.*(found->field), found->name);
      } else if (word.find('_') == std::string_view::npos || !add_label(mentions, word)) {
        ++mentions.other_words;
      }
    }
    begin = end + 1;
  }
  return mentions;
}

}  // namespace

std::string suite_named(std::string_view word) { return name_in(&Mentions::suites, word); }
std::string dtype_named(std::string_view word) { return name_in(&Mentions::dtypes, word); }
std::string mode_named(std::string_view word) { return name_in(&Mentions::modes, word); }

std::string any_suite_named(std::string_view word) {
  const std::string name = lowercase(word);
  if (name == "op") return kOpsSuite;
  return std::ranges::count(kOwnSuites, name) > 0 ? name : suite_named(word);
}

std::string with_whole_amp_names(std::string_view text) {
  const auto apart = [](const std::string& pattern) {
    return RE2("(^|[^a-z0-9])" + pattern + "($|[^a-z0-9])", RE2::Latin1);
  };
  static const RE2 kAmpFirst = apart(R"((?:amp|autocast)(?:[ _-]| ?\()(fp16|bf16|b?float16))");
  static const RE2 kAmpLast = apart(R"((fp16|bf16|b?float16)(?:[ _-]| ?\()(?:amp|autocast))");
  static const RE2 kShared(
      R"(amp_(?:(fp16) ?/ ?(bf16)|(bf16) ?/ ?(fp16)|(float16) ?/ ?(bfloat16)|(bfloat16) ?/ ?(float16)))",
      RE2::Latin1);
  std::string whole = lowercase(text);
  if (whole.find("amp") == std::string::npos && whole.find("autocast") == std::string::npos) return whole;
  // Twice each, since neighbours share a separator. The capitals keep a name from being matched again.
  for (const RE2* spelling : {&kAmpFirst, &kAmpFirst, &kAmpLast, &kAmpLast}) {
    RE2::GlobalReplace(&whole, *spelling, R"(\1AMP_\2\3)");
  }
  whole = lowercase(whole);
  RE2::GlobalReplace(&whole, kShared, R"(amp_\1\3\5\7/amp_\2\4\6\8)");
  return whole;
}

std::string upstream_suite_name(const std::string& suite) { return suite == "timm" ? "timm_models" : suite; }

std::string dtype_on(const std::string& dtype, const std::string& device) {
  if (dtype != kDefaultAmp) return dtype;
  return device == "cpu" ? "amp_bf16" : "amp_fp16";
}

CaseKey Mentions::single() const {
  const auto only = [](const std::vector<std::string>& names) { return names.size() == 1 ? names[0] : ""; };
  return {.suite = only(suites), .dtype = only(dtypes), .mode = only(modes), .device = only(devices)};
}

Mentions mentions_in(std::string_view text) { return mentions_among_words(with_whole_amp_names(text), true); }
Mentions mentions_in_label(std::string_view label) {
  return mentions_among_words(with_whole_amp_names(label), false);
}

CaseKey scenario_of_file(const std::filesystem::path& path) {
  CaseKey key = mentions_in_label(path.stem().string()).single();
  std::filesystem::path folder = path.parent_path();
  for (int depth = 0; depth < 3; ++depth, folder = folder.parent_path()) {
    const std::string name = folder.filename().string();
    key = completed(key, {.suite = suite_named(name), .dtype = dtype_named(name), .mode = mode_named(name)});
  }
  return key;
}

CaseKey completed(CaseKey key, const CaseKey& fallback) {
  for (const auto field :
       {&CaseKey::suite, &CaseKey::model, &CaseKey::dtype, &CaseKey::mode, &CaseKey::device}) {
    if ((key.*field).empty()) key.*field = fallback.*field;
  }
  return key;
}

}  // namespace assay
