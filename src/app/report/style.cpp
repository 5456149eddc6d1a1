#include "app/report/style.h"

#include <fmt/core.h>

#include <array>

#include "app/formats/statuses.h"
#include "app/text/strings.h"

namespace assay {

Tone tone_of(CauseGrade grade) { return grade >= CauseGrade::kUnchecked ? Tone::kWarning : Tone::kBad; }

Tone tone_of_status(std::string_view status) {
  if (is_passing(status)) return Tone::kGood;
  if (status == status::kSkipped) return Tone::kDim;
  return status == status::kNotRun || status == status::kInconclusive ? Tone::kWarning : Tone::kBad;
}

std::string Painter::operator()(Tone tone, std::string_view text) const {
  constexpr std::array kCodes{"0", "1", "2", "32", "1;33", "1;31"};
  if (!color_ || tone == Tone::kPlain) return printable_line(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<std::size_t>(tone)), printable_line(text));
}

}  // namespace assay
