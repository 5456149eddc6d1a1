#include "app/plan/cost.h"

namespace assay::plan {

// Most of a case is compilation. Training adds a backward graph, and casts add kernels.
int expected_cost(const CaseKey& key) {
  const int mode = key.mode == "training" ? 3 : 1;
  const int suite = key.suite == "file" ? 1 : key.suite == "huggingface" || key.suite == "llm" ? 4 : 3;
  const int dtype = key.dtype.starts_with("amp") ? 12 : key.dtype.ends_with("16") ? 11 : 10;
  return mode * suite * dtype;
}

}  // namespace assay::plan
