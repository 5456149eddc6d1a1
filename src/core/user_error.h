#pragma once

#include <stdexcept>

namespace assay {

// Bad usage or input. The message is one line that names the cause; the command exits with code 2.
class UserError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace assay
