// One test suite for each scenario of each model suite, and one test case for each model.
#include <fmt/format.h>

#include <deque>
#include <map>
#include <ostream>
#include <pugixml.hpp>

#include "app/formats/statuses.h"
#include "app/report/report.h"
#include "app/text/strings.h"
#include "core/explain/explain.h"

namespace assay {
namespace {

enum class JunitKind { kPassed, kFailure, kError, kSkipped };

struct JunitCase {
  const CaseResult* result;
  JunitKind kind;
  std::string message;
};

JunitCase junit_case(const CaseResult& result, const std::vector<const Cause*>& causes,
                     const SortedCase* sorted) {
  if (sorted != nullptr && sorted->standing == Standing::kExpectedFailure) {
    return {&result, JunitKind::kSkipped,
            fmt::format("expected failure: {} {}", sorted->expected, sorted->issue)};
  }
  if (is_passing(result.status)) return {&result, JunitKind::kPassed, ""};
  const bool is_missing = sorted != nullptr && sorted->standing == Standing::kNotRun;
  if (result.status == status::kSkipped && !is_missing) return {&result, JunitKind::kSkipped, result.status};
  return {&result, result.status == status::kFailAccuracy ? JunitKind::kFailure : JunitKind::kError,
          causes.empty() ? result.status : fmt::format("{}: {}", causes.front()->id, causes.front()->claim)};
}

struct JunitTotals {
  std::size_t tests = 0;
  std::map<JunitKind, int> of_kind;
  double seconds = 0;

  void add(const JunitCase& each) {
    ++tests;
    ++of_kind[each.kind];
    seconds += each.result->seconds;
  }
};

// With dots, which CI systems show as a tree.
std::string junit_suite_name(const CaseResult& result) {
  return fmt::format("{}.{}.{}.{}", result.key.suite, shown_dtype(result), result.key.mode,
                     result.key.device);
}

void set_xml_attribute(pugi::xml_node node, const char* name, const std::string& value) {
  node.append_attribute(name) = printable_line(value).c_str();
}

void add_junit_case(pugi::xml_node suite, const JunitCase& each) {
  const CaseResult& result = *each.result;
  pugi::xml_node test = suite.append_child("testcase");
  set_xml_attribute(test, "classname", junit_suite_name(result));
  set_xml_attribute(test, "name", result.key.model);
  set_xml_attribute(test, "time", fmt::format("{:.3f}", result.seconds));
  if (each.kind == JunitKind::kSkipped) {
    set_xml_attribute(test.append_child("skipped"), "message", each.message);
  } else if (each.kind != JunitKind::kPassed) {
    pugi::xml_node problem = test.append_child(each.kind == JunitKind::kFailure ? "failure" : "error");
    set_xml_attribute(problem, "message", each.message);
    set_xml_attribute(problem, "type", result.status);
    problem.text() = printable(explain(result)).c_str();
  } else if (!result.findings.empty()) {
    test.append_child("system-out").text() = printable(headline(result.findings.front())).c_str();
  }
}

void write_junit_suite(std::ostream& out, const std::string& name, const std::vector<JunitCase>& cases) {
  pugi::xml_document document;
  pugi::xml_node suite = document.append_child("testsuite");
  JunitTotals totals;
  for (const JunitCase& each : cases) {
    totals.add(each);
    add_junit_case(suite, each);
  }
  set_xml_attribute(suite, "name", name);
  suite.append_attribute("tests") = totals.tests;
  suite.append_attribute("failures") = totals.of_kind[JunitKind::kFailure];
  suite.append_attribute("errors") = totals.of_kind[JunitKind::kError];
  suite.append_attribute("skipped") = totals.of_kind[JunitKind::kSkipped];
  set_xml_attribute(suite, "time", fmt::format("{:.3f}", totals.seconds));
  suite.print(out, "  ", pugi::format_default, pugi::encoding_utf8, 1);
}

}  // namespace

void write_junit_report(std::ostream& out, const TriagedRun& run, const ReportOptions& options) {
  std::map<std::string, std::vector<JunitCase>> suites;
  JunitTotals totals;
  const auto add = [&](JunitCase each) {
    totals.add(each);
    suites[junit_suite_name(*each.result)].push_back(std::move(each));
  };
  const auto causes = causes_by_case(run.causes, run.cases.size());
  for (std::size_t i = 0; i < run.cases.size(); ++i) {
    add(junit_case(run.cases[i], causes[i], options.gate != nullptr ? &options.gate->cases[i] : nullptr));
  }
  std::deque<CaseResult> missing;
  for (std::size_t i = run.cases.size(); options.gate != nullptr && i < options.gate->cases.size(); ++i) {
    missing.push_back({.key = options.gate->cases[i].key});
    add({&missing.back(), JunitKind::kError, "expected, but not in the run"});
  }

  out << fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="assay" tests="{}" failures="{}" errors="{}" time="{:.3f}">
)",
                     totals.tests, totals.of_kind[JunitKind::kFailure], totals.of_kind[JunitKind::kError],
                     totals.seconds);
  for (const auto& [name, cases] : suites) write_junit_suite(out, name, cases);
  out << "</testsuites>\n";
}

}  // namespace assay
