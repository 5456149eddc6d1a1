// A diff or a history, for people and for scripts.
#pragma once

#include <iosfwd>
#include <string>

#include "app/diff/diff.h"
#include "app/diff/history.h"

namespace assay {

// `format` is text, json or markdown.
void write_diff(std::ostream& out, const RunDiff& diff, const std::string& format);

// Text and Markdown leave out the cases that always passed, unless `all` is set.
void write_history(std::ostream& out, const History& history, const std::string& format, bool all);

}  // namespace assay
