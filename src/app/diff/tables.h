// Tables under a headline, as aligned text or as Markdown.
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

namespace assay {

struct TitledTable {
  std::string title;
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> rows;
};

// Those with no rows are left out.
void write_tables(std::ostream& out, const std::string& headline, const std::vector<TitledTable>& tables,
                  bool markdown);

}  // namespace assay
