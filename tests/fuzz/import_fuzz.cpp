#include "app/import/ledger.h"
#include "app/import/thread_reader.h"
#include "fuzz.h"

void parse(const std::string& bytes) {
  assay::import::ModelNames names;
  for (const char* name : {"report.txt", "timm_training.csv"}) {
    const assay::TextFile file = assay::decode_text(name, bytes);
    assay::import::Thread thread = assay::import::ThreadReader(file, {}, names).read();
    assay::import::cases_of(thread);
  }
}
