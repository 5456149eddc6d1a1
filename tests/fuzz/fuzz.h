#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "core/user_error.h"

// Each target defines this. Any input may be refused with a UserError; nothing else may go wrong.
void parse(const std::string& bytes);

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    parse({data, data + size});
  } catch (const assay::UserError&) {
  }
  return 0;
}
