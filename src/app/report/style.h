// Colour for a terminal.
#pragma once

#include <string>
#include <string_view>

#include "app/triage/causes.h"

namespace assay {

enum class Tone { kPlain, kBold, kDim, kGood, kWarning, kBad };

Tone tone_of(CauseGrade grade);
Tone tone_of_status(std::string_view status);

class Painter {
 public:
  explicit Painter(bool color) : color_(color) {}

  // One printable line, coloured if colour is on.
  std::string operator()(Tone tone, std::string_view text) const;

 private:
  bool color_;
};

}  // namespace assay
