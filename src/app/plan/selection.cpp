#include "app/plan/selection.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <optional>
#include <set>

#include "app/formats/model_list.h"
#include "app/formats/scenario.h"
#include "app/formats/statuses.h"
#include "app/formats/suite_config.h"
#include "app/plan/names.h"
#include "app/plan/programs.h"
#include "app/plan/suites.h"
#include "app/store/store.h"
#include "app/text/nearest.h"
#include "app/text/strings.h"
#include "core/explain/explain.h"
#include "core/fuzz/generator.h"
#include "core/user_error.h"

namespace assay::plan {
namespace {

using Names = std::vector<std::string>;

constexpr std::int64_t kUsualPrograms = 100;
// With --minutes, a run plans a few, and chooses the rest as it goes.
constexpr std::int64_t kProgramsBeforeSteering = 8;

bool is_among(const std::string& name, const Names& names) {
  return std::ranges::find(names, name) != names.end();
}

// Likelier than a model of that name is the rest of a list.
void check_bare_name(const std::string& typed) {
  if (!(any_suite_named(typed) + dtype_named(typed) + mode_named(typed)).empty() ||
      is_among(typed, Settings().checks)) {
    throw UserError(fmt::format(
        "'{}' is not a model; a flag's values go together with commas, as in --dtype float32,bfloat16",
        typed));
  }
}

class Planner {
 public:
  Planner(const Selection& selection, const Settings& settings, const std::function<OpNames()>& op_names)
      : selection_(selection),
        settings_(settings),
        ask_op_names_(op_names),
        modes_(checked_modes(selection.modes)),
        filter_(selection.include, selection.exclude),
        config_(selection.suite_config.empty() ? SuiteConfig() : SuiteConfig::read(selection.suite_config)) {
    for (const auto& list : selection.suites) {
      for (const auto suite : split_on(list, ",")) suites_.push_back(checked_suite(std::string(suite)));
    }
  }

  Plan make() {
    for (const auto& typed : selection_.models) name_model(typed, "", "");
    for (const auto& path : selection_.list_files) {
      const auto file = read_text_file(path, kMaxSettingsFileBytes);
      const auto suite = scenario_of_file(path).suite;
      for (const auto& listed : read_model_list(file))
        name_model(listed.name, suite, file.place(listed.line) + ": ");
      suites_only_qualify_ = true;
    }
    if (!selection_.failed_in.empty()) {
      add_failures();
      return plan_;
    }
    for (const auto& model : named_) add_scenarios(model);
    for (const auto& suite : suites_only_qualify_ ? Names() : suites_) {
      for (const auto& name : models_in(suite)) add_scenarios({.suite = suite, .model = name});
    }
    return plan_;
  }

 private:
  [[nodiscard]] std::string only_suite() const { return suites_.size() == 1 ? suites_.front() : ""; }

  [[nodiscard]] Names dtypes_in(const std::string& suite) const {
    return suite == kOpsSuite ? checked_op_dtypes(selection_.dtypes) : checked_dtypes(selection_.dtypes);
  }

  const OpNames& op_names() {
    if (!op_names_) op_names_ = ask_op_names_();
    return *op_names_;
  }

  Names models_in(const std::string& suite) {
    if (suite == kFuzzSuite) {
      plan_.has_fuzz_suite = true;
      const std::int64_t usual = selection_.minutes > 0 ? kProgramsBeforeSteering : kUsualPrograms;
      return program_names(settings_.seed, selection_.programs > 0 ? selection_.programs : usual, modes_);
    }
    if (suite != kOpsSuite) return config_.models(suite).value_or(built_in_models(suite));
    Names names;
    names.reserve(op_names().size());
    for (const auto& [name, aten_ops] : op_names()) names.push_back(name);
    return names;
  }

  // An ATen name, with or without its overload, means every entry for that op.
  Names models_meant_by(const CaseKey& model, const std::string& place) {
    static const RE2 kAten(R"(aten(?:\.|::)(\w+)(?:\.\w+)?)");
    std::string aten;
    if (model.suite != kOpsSuite || !RE2::FullMatch(model.model, kAten, &aten)) return {model.model};
    Names meant;
    Names known;
    for (const auto& [name, aten_ops] : op_names()) {
      if (is_among(aten, aten_ops)) meant.push_back(name);
      known.insert(known.end(), aten_ops.begin(), aten_ops.end());
    }
    if (meant.empty()) throw UserError(place + text::unknown_name("ATen op in OpInfo", aten, known));
    return meant;
  }

  void name_model(const std::string& typed, const std::string& suite_of_list, const std::string& place) {
    CaseKey model = parse_model(typed);
    if (place.empty()) check_bare_name(typed);
    suites_only_qualify_ = suites_only_qualify_ || model.suite.empty();
    if (model.suite.empty()) model.suite = only_suite().empty() ? suite_of_list : only_suite();
    if (model.suite.empty() && selection_.failed_in.empty()) {
      throw UserError(fmt::format(
          "{0}'{1}' names no suite: write timm:{1}, torchbench:{1}, huggingface:{1}, llm:{1}, op:{1}, "
          "fuzz:{1} or FILE.py[:BUILDER], or give one --suite",
          place, typed));
    }
    if (model.suite == kFuzzSuite && !has_mode_among(program_named(model.model, place), modes_))
      throw UserError(
          fmt::format("{}{} has a mode of its own, which --mode leaves out", place, model_label(model)));
    for (const auto& name : models_meant_by(model, place)) {
      model.model = name;
      plan_.named_models.emplace(model_label(model), place);
      named_.push_back(model);
    }
  }

  // Once for each dtype and mode that `key` leaves open.
  void add_scenarios(CaseKey key) {
    const auto choices = [](const std::string& fixed, const Names& chosen, const std::string& usual) {
      return !fixed.empty() ? Names{fixed} : chosen.empty() ? Names{usual} : chosen;
    };
    if (!selection_.device.empty()) key.device = selection_.device;
    if (key.device.empty()) key.device = "cpu";
    if (key.suite == kFuzzSuite) {
      add_program(key);
      return;
    }
    const Names dtypes = key.dtype.empty() ? dtypes_in(key.suite) : Names();
    for (const auto& dtype : choices(key.dtype, dtypes, key.suite == "file" ? kDtypeAsBuilt : "float32")) {
      for (const auto& mode : choices(key.mode, modes_, "inference")) {
        add({key.suite, key.model, dtype_on(dtype, key.device), mode, key.device});
      }
    }
  }

  // It has one dtype and mode, which are its own.
  void add_program(const CaseKey& key) {
    const fuzz::Program program = program_named(key.model);
    const CaseRequest request = fuzz::case_of(program, {.key = key, .settings = settings_});
    if (has_mode_among(program, modes_) && filter_.admits(key.model) && keys_.insert(request.key).second)
      plan_.cases.push_back(request);
  }

  void add(const CaseKey& key) {
    if (!filter_.admits(key.model) || !keys_.insert(key).second) return;
    Settings settings = settings_;
    if (!settings.quantize.empty() && key.mode == "training") {
      plan_.skipped[key] = "The recipes of --quantize are for inference.";
    }
    if (key.suite == "file") settings.model_file = absolute_model_file(key.model);
    if (key.suite == "llm") settings.model_file = absolute_model_folder(key.model);
    config_.apply(key, settings);
    if (const auto list = config_.skipped_by(key, settings); !list.empty()) {
      plan_.skipped[key] = fmt::format("The suite configuration lists it under {}.", list);
    }
    plan_.cases.push_back({.key = key, .settings = settings});
  }

  void add_failures() {
    const auto is_wanted = [](const std::string& value, const Names& wanted) {
      return value.empty() || wanted.empty() || is_among(value, wanted);
    };
    const auto results = Store::open(selection_.failed_in).load();
    const bool has_ops =
        std::ranges::any_of(results, [](const auto& each) { return each.key.suite == kOpsSuite; });
    Names dtypes = dtypes_in(has_ops ? kOpsSuite : "");
    if (has_ops &&
        std::ranges::any_of(selection_.dtypes, [](const auto& list) { return lowercase(list) == "all"; }))
      dtypes.clear();  // which is then the autocast dtypes too
    for (const auto& result : results) {
      CaseKey key = result.key;
      for (auto* field : {&key.suite, &key.dtype, &key.mode, &key.device}) {
        if (*field == kUnknown) field->clear();
      }
      const auto is_this = [&](const CaseKey& named) {
        return named.model == key.model &&
               (named.suite.empty() || key.suite.empty() || named.suite == key.suite);
      };
      if (!is_failing(result.status) || !is_wanted(key.suite, suites_) || !is_wanted(key.dtype, dtypes) ||
          !is_wanted(key.mode, modes_) || !(named_.empty() || std::ranges::any_of(named_, is_this))) {
        continue;
      }
      if (key.suite.empty()) key.suite = only_suite();
      if (key.suite.empty()) {
        throw UserError(fmt::format("{} does not say which suite {} is in: give one --suite",
                                    selection_.failed_in, key.model));
      }
      add_scenarios(key);
    }
  }

  const Selection& selection_;
  const Settings& settings_;
  Names suites_;
  const std::function<OpNames()>& ask_op_names_;
  std::optional<OpNames> op_names_;
  Names modes_;
  NameFilter filter_;
  SuiteConfig config_;
  std::vector<CaseKey> named_;
  bool suites_only_qualify_ = false;  // --suite says where bare names belong, and selects nothing itself
  std::set<CaseKey> keys_;
  Plan plan_;
};

}  // namespace

Plan make_plan(const Selection& selection, const Settings& settings,
               const std::function<OpNames()>& op_names) {
  if (selection.names_nothing()) {
    throw UserError("nothing selected: name a MODEL such as timm:resnet18 or my_model.py, or give --suite");
  }
  Plan plan = Planner(selection, settings, op_names).make();
  check_fuzz_flags(selection, plan);
  if (plan.cases.empty()) {
    throw UserError(selection.failed_in.empty()
                        ? "nothing selected: -k and -x leave no model"
                        : fmt::format("nothing selected: no chosen case failed in {}", selection.failed_in));
  }
  return plan;
}

}  // namespace assay::plan
