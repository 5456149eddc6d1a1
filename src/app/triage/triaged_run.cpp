#include "app/triage/triaged_run.h"

namespace assay {

TriagedRun::TriagedRun(const std::filesystem::path& folder) : store(Store::open(folder)) {
  store.snapshot([this] {
    cases = store.load();
    causes = find_causes(cases, [this](const std::string& op) { return store.calls_through(op); });
  });
}

}  // namespace assay
