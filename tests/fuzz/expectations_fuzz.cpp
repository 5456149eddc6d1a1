#include "app/expect/baseline_editor.h"
#include "app/expect/expectations.h"
#include "fuzz.h"

void parse(const std::string& bytes) {
  const assay::TextFile file = assay::decode_text("inductor_timm_training.csv", bytes);
  const assay::Expectations expectations = assay::parse_expectations(file);
  assay::BaselineEditor editor(file);
  for (const assay::Expectation& each : expectations) editor.change(each.key, "timeout");
  editor.append({"timm", "net", "float32", "training", "cpu"}, "pass");
  assay::parse_expectations(assay::decode_text(file.name, editor.bytes()));
}
