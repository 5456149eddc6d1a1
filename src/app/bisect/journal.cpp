#include "app/bisect/journal.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "app/formats/text_file.h"
#include "core/results/json.h"
#include "core/user_error.h"

namespace assay::bisect {

NLOHMANN_JSON_SERIALIZE_ENUM(Verdict, {{Verdict::kSkipped, "skipped"},
                                       {Verdict::kGood, "good"},
                                       {Verdict::kBad, "bad"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Mark, point, verdict, passes, failures, why)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Quarry, id, claim, cases, is_maskable, python)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Journal, identity, finished, quarry, causes_at_good_end,
                                                unreducible, built_paths, sources, marks)

Journal read_journal(const std::filesystem::path& folder) {
  const auto file = folder / Journal::kFileName;
  if (!std::filesystem::exists(file)) return {};
  try {
    return Json::parse(read_text_file(file).text).get<Journal>();
  } catch (const Json::exception&) {
    throw UserError(fmt::format("{} is damaged; --restart begins again", file.string()));
  }
}

void write_journal(const std::filesystem::path& folder, const Journal& journal) {
  replace_file(folder / Journal::kFileName, json_text(journal, 2));
}

}  // namespace assay::bisect
