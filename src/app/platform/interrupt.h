// Ctrl-C as an exception, so that destructors tidy up.
#pragma once

#include <exception>

namespace assay::platform {

// The command exits with code 130.
class Interrupted : public std::exception {
 public:
  [[nodiscard]] const char* what() const noexcept override { return "interrupted"; }
};

// From now on the first Ctrl-C or termination request is only noted. A second one ends Assay at once.
void catch_interrupts();

// Throws Interrupted, once, if one was noted.
void throw_if_interrupted();

}  // namespace assay::platform
