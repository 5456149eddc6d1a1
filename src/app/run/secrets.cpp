#include "app/run/secrets.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "app/text/digest.h"
#include "app/text/escaped_forms.h"
#include "app/text/strings.h"

namespace assay::run {
namespace {

constexpr std::string_view kWithheldPrefix = "<withheld:";
constexpr std::size_t kShortestSecret = 6;
// Enough to tell two values apart, and too few to confirm a guessed password.
constexpr std::size_t kWithheldDigits = 8;

bool is_named_like_a_secret(const std::string& name) {
  static const RE2 kSecretName(
      "(?i)TOKEN(?:$|[^I])|SECRET|PASSW|PASSPHRASE|CREDENTIAL|APIKEY|COOKIE|(?:^|_)(?:KEY|PASS|PAT|AUTH|JWT)("
      "?:$|_)|_PWD$");
  return RE2::PartialMatch(name, kSecretName);
}

// The password in a URL, or its user when there is none, as a token is often given.
std::string url_credential(const std::string& value) {
  static const RE2 kUserInfo(R"(://(?:[^/@:\s]*:)?([^/@\s]+)@)");
  std::string credential;
  RE2::PartialMatch(value, kUserInfo, &credential);
  return credential;
}

}  // namespace

bool is_allow_listed(const std::string& name, const std::string& value) {
  static const RE2 kNumerics(
      "(?:TORCHINDUCTOR|TORCHDYNAMO|TRITON|ATEN|OMP|MKL|MKLDNN|ONEDNN|DNNL|KMP|CUBLAS|CUBLASLT|CUDNN|MIOPEN|"
      "TORCH_(?:ALLOW|BLAS|COMPILE|CUDA|CUDNN|LINALG|MKLDNN|XPU)|PYTORCH_(?:ALLOC|CUDA|ENABLE|HIP|MPS|NO|"
      "TUNABLEOP|XPU))_\\w+|NVIDIA_TF32_OVERRIDE|CUDA_LAUNCH_BLOCKING|CUDA_MODULE_LOADING|CXX|CC|LD_PRELOAD|"
      "ONEAPI_DEVICE_SELECTOR|ZE_FLAT_DEVICE_HIERARCHY|PYTHONHASHSEED");
  return RE2::FullMatch(name, kNumerics) && !is_named_like_a_secret(name) && url_credential(value).empty();
}

std::string recorded_value(const std::string& name, const std::string& value) {
  if (is_allow_listed(name, value)) return value;
  return fmt::format("{}{}>", kWithheldPrefix, text::digest(name + value).substr(0, kWithheldDigits));
}

bool is_withheld(std::string_view recorded) { return recorded.starts_with(kWithheldPrefix); }

bool holds_a_secret(const std::string& word) {
  static const RE2 kAssigned(R"((\w+)=)", RE2::Latin1);
  re2::StringPiece rest(word);
  for (std::string name; RE2::FindAndConsume(&rest, kAssigned, &name);) {
    if (is_named_like_a_secret(name)) return true;
  }
  return !url_credential(word).empty();
}

std::vector<std::string> recorded_arguments(std::vector<std::string> arguments) {
  constexpr std::string_view kJoined = "--env=";
  bool follows_flag = false;
  for (auto& argument : arguments) {
    if (follows_flag || argument.starts_with(kJoined)) {
      const std::size_t name = follows_flag ? 0 : kJoined.size();
      if (const auto equals = argument.find('=', name); equals != std::string::npos) {
        argument = argument.substr(0, equals + 1) +
                   recorded_value(argument.substr(name, equals - name), argument.substr(equals + 1));
      }
    }
    follows_flag = argument == "--env";
  }
  return arguments;
}

Redactor::Redactor(const platform::Variables& given, const platform::Variables& inherited) {
  for (const auto& [name, value] : inherited) {
    add(name, is_named_like_a_secret(name) ? value : url_credential(value));
  }
  for (const auto& [name, value] : given) {
    if (is_allow_listed(name, value)) continue;
    add(name, value);
    add(name, url_credential(value));
  }
}

void Redactor::add(const std::string& name, const std::string& secret) {
  std::vector<std::string_view> parts = split_on(secret, "\r\n");
  parts.emplace_back(secret);
  for (const std::string_view part : parts) {
    if (part.size() < kShortestSecret) continue;
    for (const std::string& form : text::escaped_forms(std::string(part))) {
      labels_.at(static_cast<unsigned char>(form.front()))[form] = fmt::format("<{}>", name);
    }
  }
}

std::string Redactor::take_redacted(std::string& text, bool more_follows) const {
  std::string clean;
  std::string_view rest = text;
  while (!rest.empty()) {
    const auto& labels = labels_.at(static_cast<unsigned char>(rest.front()));
    const auto found = std::ranges::find_if(labels, [&](const auto& entry) {
      return rest.starts_with(entry.first) || (more_follows && entry.first.starts_with(rest));
    });
    if (found == labels.end()) {
      clean += rest.front();
      rest.remove_prefix(1);
    } else if (found->first.size() <= rest.size()) {
      clean += found->second;
      rest.remove_prefix(found->first.size());
    } else {
      break;
    }
  }
  text.erase(0, text.size() - rest.size());
  return clean;
}

}  // namespace assay::run
