#include "app/import/versions.h"

#include <re2/re2.h>

#include <algorithm>

#include "app/text/strings.h"

namespace assay::import {

bool read_version(std::string_view line, std::map<std::string, std::string>& environment) {
  static const RE2 kVersionLine(R"(\s*(?:\[\w+\] |[-*] )?([\w./-]+(?: [\w./-]+){0,2}?)(?::\s*|==?|\s+))"
                                R"(((?:[A-Z][a-z]+ )?v?\d+\.\d[\w.+-]*|[0-9a-f]{7,40}|\d{1,3}$)(?:\s.*)?)");
  static const RE2 kAllowed(
      R"((?:(?:py)?torch(?:vision|audio|bench)?|(?:pytorch_)?triton(?:_xpu)?|(?:torch_)?xpu_ops|timm|transformers|)"
      R"(numpy|python|driver|kernel|bundle|gcc|clang|cudnn|cuda_runtime|os)(?:_version|_commit(?:_id)?|_pretty_name)?)");
  static const RE2 kCommit(R"(\b[0-9a-f]{40}\b)");
  std::string name;
  std::string version;
  if (!RE2::FullMatch(line, kVersionLine, &name, &version)) return RE2::PartialMatch(line, kCommit);
  name = lowercase(name);
  std::ranges::replace_if(
      name, [](char c) { return c == ' ' || c == '-'; }, '_');
  if (RE2::FullMatch(name, kAllowed)) {
    // The names that `assay env` uses, so that a diff with a native run lines them up.
    if (name.ends_with("_version")) name.resize(name.size() - 8);
    if (name == "os_pretty_name") name = "os";
    if (name.ends_with("_commit_id")) name.resize(name.size() - 3);
    if (name.starts_with("pytorch") && name.find("triton") == std::string::npos) name.erase(0, 2);
    environment[name] = version;
    return true;
  }
  return version.size() > 3;
}

}  // namespace assay::import
