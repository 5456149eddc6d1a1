#include "app/compare/dump.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::compare {
namespace {

namespace fs = std::filesystem;

bool is_npy(const fs::path& file) { return lowercase(file.extension().string()) == ".npy"; }
bool is_tensor_file(const fs::path& file) {
  return is_npy(file) || lowercase(file.extension().string()) == ".safetensors";
}

std::vector<fs::path> tensor_files_at(const fs::path& path) {
  if (!fs::exists(path)) throw UserError(fmt::format("{} does not exist", path.string()));
  if (!fs::is_directory(path)) {
    if (is_tensor_file(path)) return {path};
    const bool archive = lowercase(path.extension().string()) == ".npz";
    throw UserError(fmt::format("{} is not a .safetensors file, a .npy file or a folder{}", path.string(),
                                archive ? "; unzip it into a folder" : ""));
  }
  std::vector<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(path)) {
    // macOS leaves a "._" file of attributes beside each file that it copies to another system.
    const bool attributes = entry.path().filename().string().starts_with("._");
    if (is_tensor_file(entry.path()) && !entry.is_directory() && !attributes) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<StoredTensor> tensors_in(const fs::path& file) {
  const platform::MappedFile mapped(file);
  try {
    return is_npy(file) ? std::vector{parse_npy(mapped.bytes())} : parse_safetensors(mapped.bytes());
  } catch (const UserError& error) {
    throw UserError(fmt::format("{}: {}", file.string(), error.what()));
  }
}

// Returns a name that two entries share, if there is one.
std::optional<std::string> name_entries(const std::vector<DumpEntry>& entries, bool with_file_names,
                                        Dump& dump) {
  dump.tensors.clear();
  for (const DumpEntry& entry : entries) {
    fs::path place =
        entry.file == dump.path ? entry.file.filename() : entry.file.lexically_relative(dump.path);
    place.replace_extension();
    std::string name = place.generic_string();
    if (!is_npy(entry.file)) {
      const std::string prefix = with_file_names ? name : place.parent_path().generic_string();
      name = prefix.empty() ? entry.stored.name : prefix + "/" + entry.stored.name;
    }
    if (!dump.tensors.emplace(name, entry).second) return name;
  }
  return std::nullopt;
}

}  // namespace

Dump read_dump(const fs::path& path) {
  std::vector<DumpEntry> entries;
  for (const fs::path& file : tensor_files_at(path)) {
    for (StoredTensor& stored : tensors_in(file)) entries.push_back({file, std::move(stored)});
  }
  if (entries.empty()) throw UserError(fmt::format("{} holds no tensors", path.string()));

  // The shards of a checkpoint share one set of names. Files that repeat a name are separate dumps.
  Dump dump{.path = path, .unnamed = is_npy(path) && !fs::is_directory(path)};
  if (!name_entries(entries, false, dump)) return dump;
  if (const auto repeated = name_entries(entries, true, dump)) {
    throw UserError(fmt::format("{} holds two tensors named '{}'", path.string(), excerpt(*repeated)));
  }
  return dump;
}

MappedTensor::MappedTensor(const DumpEntry& entry) : file_(entry.file), tensor_(entry.stored.layout) {
  if (file_.bytes().size() < entry.stored.offset + entry.stored.bytes) {
    throw UserError(fmt::format("{} changed while it was being compared", entry.file.string()));
  }
  // The kernels only read it.
  tensor_.data = const_cast<char*>(file_.bytes().data()) + entry.stored.offset;
}

}  // namespace assay::compare
