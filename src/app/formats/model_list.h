// Lists of models, one a line: "name", "name size" or "name,size".
#pragma once

#include <string>
#include <vector>

#include "app/formats/text_file.h"

namespace assay {

struct ListedModel {
  std::string name;
  int batch_size = 0;  // 0 when the line has none
  int line = 0;
};

// In file order, each name once. Comments, a header and titles above the list are passed over.
// Throws UserError for any other line that is not a model, and for a list with no models.
std::vector<ListedModel> read_model_list(const TextFile& file);

}  // namespace assay
