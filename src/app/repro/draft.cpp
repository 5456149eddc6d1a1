#include "app/repro/draft.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "app/formats/text_file.h"
#include "core/results/json.h"

namespace assay::repro {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(StoredInput, name, facts, offset, is_plain, on_host,
                                                requires_grad)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Preload, name, file, folder)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Builder, file, name, takes_seed, takes_batch_size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gate, statistic, limit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Listing, statements, program, step, device, calls_model,
                                                shipping)

std::vector<std::filesystem::path> draft_folders(const std::filesystem::path& work) {
  std::vector<std::filesystem::path> folders;
  for (const auto& entry : std::filesystem::directory_iterator(work)) {
    if (entry.path().filename().string().starts_with("draft-")) folders.push_back(entry.path());
  }
  std::ranges::sort(folders, std::greater());  // their numbers are of one width
  return folders;
}

Draft read_draft(const std::filesystem::path& folder) {
  const Json json = Json::parse(read_text_file(folder / "draft.json").text);
  const auto gate = json.at("gate").is_null() ? std::nullopt : std::optional(json.at("gate").get<Gate>());
  return {json.at("listing"),  json.at("inputs"), json.at("result"),
          json.at("test"),     json.at("dtype"),  gate,
          json.at("calls"),    json.at("set_up"), json.at("compile_arguments"),
          json.at("preloads"), json.at("builder")};
}

}  // namespace assay::repro
