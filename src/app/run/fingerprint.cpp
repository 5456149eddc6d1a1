#include "app/run/fingerprint.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "app/platform/system.h"
#include "app/text/digest.h"

namespace assay::run {
namespace {

// A larger file, such as a checkpoint, is known by its listing.
constexpr std::uintmax_t kLargestFileHashed = std::uintmax_t{64} << 20;
// A source may hold a password, and this many digits cannot confirm a guess.
constexpr int kSourceDigits = 8;

std::string bytes_to_hash(const std::string& file) {
  if (std::error_code missing; std::filesystem::file_size(file, missing) > kLargestFileHashed) {
    return listing_digest({file});
  }
  std::ostringstream bytes;
  bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return bytes.str();
}

std::string digest_in_any_order(std::vector<std::string> lines) {
  std::ranges::sort(lines);
  return text::digest(fmt::format("{}", fmt::join(lines, "\n")));
}

}  // namespace

std::string listing_digest(const std::vector<std::string>& paths) {
  namespace fs = std::filesystem;
  std::vector<std::string> sizes;
  std::vector<std::string> times;
  std::error_code unreadable;
  for (const auto& root : paths) {
    const auto add = [&](const fs::directory_entry& file) {
      if (!file.is_regular_file(unreadable)) return;
      const auto path = file.path().generic_string();
      sizes.push_back(fmt::format("{} {}", path.substr(root.size()), file.file_size(unreadable)));
      times.push_back(
          fmt::format("{} {}", path, file.last_write_time(unreadable).time_since_epoch().count()));
    };
    add(fs::directory_entry(root, unreadable));
    fs::recursive_directory_iterator entry(root, fs::directory_options::skip_permission_denied, unreadable);
    for (; entry != fs::end(entry); entry.increment(unreadable)) {
      if (entry->path().filename() == "__pycache__") entry.disable_recursion_pending();
      add(*entry);
    }
  }
  return fmt::format("{}:{}", digest_in_any_order(std::move(sizes)), digest_in_any_order(std::move(times)));
}

std::string portable_part(const std::string& listing_digest) {
  return listing_digest.substr(0, listing_digest.find(':'));
}

std::string content_digest(const std::vector<std::string>& files) {
  std::vector<std::string> digests;
  digests.reserve(files.size());
  for (const auto& file : files) {
    digests.push_back(std::filesystem::path(file).filename().string() + text::digest(bytes_to_hash(file)));
  }
  return digest_in_any_order(std::move(digests));
}

std::string source_digest(const std::string& path) {
  if (std::error_code missing; std::filesystem::is_directory(path, missing)) return listing_digest({path});
  static const RE2 kQuotedName(R"(["'](\w\w+)["'])", RE2::Latin1);
  const std::string bytes = bytes_to_hash(path);
  platform::Variables variables = platform::environment();
  std::vector<std::string> named;
  re2::StringPiece rest(bytes);
  for (std::string name; path.ends_with(".py") && RE2::FindAndConsume(&rest, kQuotedName, &name);) {
    if (const auto variable = variables.extract(name)) named.push_back(name + '=' + variable.mapped());
  }
  return fmt::format("{:.{}}:{:.{}}", text::digest(bytes), kSourceDigits,
                     digest_in_any_order(std::move(named)), kSourceDigits);
}

std::string first_edited(const Sources& sources) {
  for (const auto& [path, digest] : sources) {
    if (std::error_code gone; std::filesystem::exists(path, gone) && source_digest(path) != digest)
      return path;
  }
  return "";
}

}  // namespace assay::run
