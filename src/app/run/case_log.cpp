#include "app/run/case_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <utility>

#include "app/store/store.h"
#include "app/text/digest.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay::run {

std::string file_name_of(const CaseKey& key) {
  constexpr std::size_t kLongestModel = 60;
  constexpr std::size_t kHashDigits = 8;
  const auto model = key.model.substr(key.model.size() - std::min(key.model.size(), kLongestModel));
  auto name = fmt::format("{}-{}-{}-{}-{}", key.suite, model, key.dtype, key.mode, key.device);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  return fmt::format("{}-{}", name, text::digest(case_label(key)).substr(0, kHashDigits));
}

std::string log_path_of(const CaseKey& key) {
  return fmt::format("{}/{}.log", Store::kLogFolder, file_name_of(key));
}

std::string evidence_path_of(const CaseKey& key) {
  return fmt::format("{}/{}", Store::kEvidenceFolder, file_name_of(key));
}

CaseLog::CaseLog(std::filesystem::path file, const Redactor& redactor, bool append)
    : path_(std::move(file)), redactor_(redactor) {
  std::filesystem::create_directories(path_.parent_path());
  file_.open(path_, std::ios::binary | (append ? std::ios::app : std::ios::trunc));
  write("");
}

void CaseLog::add(std::string_view text) { keep(redactor_.take_redacted(undecided_.append(text), true)); }

void CaseLog::close() {
  keep(redactor_.take_redacted(undecided_, false));
  const auto surplus = tail_.size() - std::min(tail_.size(), kKeptAtEachEnd);
  if (const auto dropped = dropped_ + surplus; dropped > 0) {
    write(fmt::format("\n[assay: {} bytes left out]\n", dropped));
  }
  write(std::string_view(tail_).substr(surplus));
  file_.close();
}

void CaseLog::keep(std::string_view text) {
  const auto head = text.substr(0, kKeptAtEachEnd - head_size_);
  if (!head.empty()) write(head);
  head_size_ += head.size();
  tail_ += text.substr(head.size());
  if (tail_.size() > 2 * kKeptAtEachEnd) {
    dropped_ += tail_.size() - kKeptAtEachEnd;
    tail_.erase(0, tail_.size() - kKeptAtEachEnd);
  }
}

void CaseLog::write(std::string_view text) {
  if (!(file_ << text << std::flush)) {
    throw UserError(
        fmt::format("cannot write {}: {}", path_.string(), std::generic_category().message(errno)));
  }
}

}  // namespace assay::run
