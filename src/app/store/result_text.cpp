// Parsing these rows is most of the time that a report takes. So fields with nothing in them are left out,
// and an error map's hundreds of numbers are one string.
#include "app/store/result_text.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "app/store/index_text.h"
#include "core/results/json.h"

namespace assay {

std::string encode_result(const CaseResult& result) {
  Json json = result;
  json.erase("key");
  json.erase("calls");
  for (std::size_t i = 0; i < result.findings.size(); ++i) {
    json["findings"][i]["errors"]["cells"] = encode_cells(result.findings[i].errors.cells);
  }
  const Json empty_text = "";
  for (auto field = json.begin(); field != json.end();) {
    const bool blank = field->empty() || *field == 0 || (*field == empty_text && field.key() != "status");
    field = blank ? json.erase(field) : std::next(field);
  }
  return json_text(json);
}

CaseResult decode_result(std::string_view text) {
  Json json = Json::parse(text);
  std::vector<std::vector<int>> maps;
  for (Json& finding : json.emplace("findings", Json::array()).first.value()) {
    const Json cells = std::exchange(finding["errors"]["cells"], Json::array());
    maps.push_back(cells.is_string() ? decode_cells(cells.get_ref<const std::string&>())
                                     : std::vector<int>());
  }
  auto result = json.get<CaseResult>();
  for (std::size_t i = 0; i < result.findings.size(); ++i)
    result.findings[i].errors.cells = std::move(maps[i]);
  return result;
}

}  // namespace assay
