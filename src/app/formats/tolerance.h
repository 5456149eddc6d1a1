// Upstream's table of tolerances. It decides `upstream_status`, never Assay's own verdict.
#pragma once

#include "app/formats/suite_config.h"
#include "core/results/case.h"

namespace assay {

UpstreamRule upstream_rule_for(const SuiteConfig& config, const CaseKey& key, const Settings& settings);

}  // namespace assay
