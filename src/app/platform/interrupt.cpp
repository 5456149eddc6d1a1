#include "app/platform/interrupt.h"

#include <atomic>
#include <csignal>

namespace assay::platform {
namespace {

std::atomic<bool> interrupt_noted = false;

void note_interrupt(int signal) {
  interrupt_noted = true;
  std::signal(signal, SIG_DFL);
}

}  // namespace

void catch_interrupts() {
  std::signal(SIGINT, note_interrupt);
  std::signal(SIGTERM, note_interrupt);
}

void throw_if_interrupted() {
  if (interrupt_noted.exchange(false)) throw Interrupted();
}

}  // namespace assay::platform
