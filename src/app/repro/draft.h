// A failing program that the search found, as it describes one in draft.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/repro/gate.h"

namespace assay::repro {

using Lines = std::vector<std::string>;

// The Python that the search ran, so that it judged what gets written.
struct Listing {
  Lines statements;  // one for each op
  Lines program;     // `def program(...)`, which is what gets compiled
  Lines step;        // from `function` and `inputs` to `results`
  std::string device;
  bool calls_model = false;  // the program calls `module`
  Lines shipping;  // `def shipped(...)`, where freezing or export builds the weights into the program
};

struct StoredInput {
  std::string name;  // of the stored tensor that it is, or views
  TensorFacts facts;
  std::int64_t offset = 0;
  bool is_plain = false;  // contiguous, aligned and alone in its storage
  bool on_host = false;   // a CPU tensor in a program for another device
  bool requires_grad = false;
};

struct Preload {
  std::string name;
  std::string file;    // empty for a module
  std::string folder;  // where a module was found, if not on the usual path
};

struct Builder {
  std::string file;
  std::string name;
  bool takes_seed = false;
  bool takes_batch_size = false;
};

struct Draft {
  Listing listing;
  std::vector<StoredInput> inputs;
  int result = 0;            // which of the results is wrong
  std::string test;          // what that result stands for, if it is not the program's own
  std::string dtype;         // that it should have
  std::optional<Gate> gate;  // none when the shape or dtype is what is wrong
  int calls = 1;
  Lines set_up;             // what else the fault needs in order to show
  Lines compile_arguments;  // none for a fault of eager
  std::vector<Preload> preloads;
  Builder builder;  // of the model file, if the search imported one
};

// The folders in `work` that hold a whole draft, the smallest draft first.
std::vector<std::filesystem::path> draft_folders(const std::filesystem::path& work);

// The draft in `folder`, beside its inputs.
Draft read_draft(const std::filesystem::path& folder);

}  // namespace assay::repro
