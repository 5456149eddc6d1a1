#include "app/formats/model_list.h"
#include "app/formats/suite_config.h"
#include "fuzz.h"

void parse(const std::string& bytes) {
  const assay::TextFile file = assay::decode_text("suite", bytes);
  if (bytes.find(':') == std::string::npos) assay::read_model_list(file);
  assay::SuiteConfig config;
  config.add_script(file);
  config.add_yaml("torchbench", file);
  assay::Settings settings;
  config.apply({"torchbench", "net", "float16", "training", "cuda"}, settings);
}
