#include "app/upstream/flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "app/text/nearest.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::upstream {
namespace {

std::string first_name(const FlagSpec& spec) {
  return std::string(spec.names.substr(0, spec.names.find(' ')));
}

const std::map<std::string, const FlagSpec*>& specs_by_name() {
  static const auto by_name = [] {
    std::map<std::string, const FlagSpec*> map;
    for (const FlagSpec& spec : flag_specs()) {
      for (const std::string_view name : split_on(spec.names, " ")) map.emplace(name, &spec);
    }
    return map;
  }();
  return by_name;
}

// The flag of that name, or else all that it abbreviates.
std::vector<const FlagSpec*> specs_matching(const std::string& name) {
  const auto& specs = specs_by_name();
  if (const auto exact = specs.find(name); exact != specs.end()) return {exact->second};
  std::vector<const FlagSpec*> found;
  if (!name.starts_with("--") || name.size() == 2) return found;
  for (auto each = specs.lower_bound(name); each != specs.end() && each->first.starts_with(name); ++each) {
    if (each->second->support != Support::kOwn && std::ranges::count(found, each->second) == 0) {
      found.push_back(each->second);
    }
  }
  return found;
}

// "--training--only" as two words. Any other word comes back alone.
std::vector<std::string> unglued(const std::string& word) {
  std::vector<std::string> words;
  std::size_t begin = 0;
  for (std::size_t at = word.find("--", 2); word.starts_with('-') && at != std::string::npos;
       at = word.find("--", at + 2)) {
    if (specs_matching(word.substr(begin, at - begin)).size() != 1) break;
    words.push_back(word.substr(begin, at - begin));
    begin = at;
  }
  words.push_back(word.substr(begin));
  return words;
}

[[noreturn]] void reject_flag(const std::string& name, const std::vector<const FlagSpec*>& matches) {
  std::vector<std::string> names;
  std::ranges::transform(matches, std::back_inserter(names),
                         [](const FlagSpec* spec) { return first_name(*spec); });
  if (!names.empty()) throw UserError(fmt::format("'{}' could be {}", name, fmt::join(names, ", ")));
  for (const auto& each : specs_by_name()) names.push_back(each.first);
  const auto pieces = unglued(name);
  const std::string suggestion =
      pieces.size() > 1 ? fmt::format("{}", fmt::join(pieces, " ")) : text::nearest(excerpt(name), names);
  throw UserError(fmt::format("unknown flag '{}'; did you mean '{}'?", excerpt(name), suggestion));
}

bool looks_like_flag(const std::string& word) {
  return word.size() > 1 && word[0] == '-' && std::isdigit(static_cast<unsigned char>(word[1])) == 0;
}

}  // namespace

std::size_t Flags::read_flag(const std::vector<std::string>& words, std::size_t at) {
  const std::string& word = words[at];
  if (!looks_like_flag(word)) throw UserError(fmt::format("'{}' belongs to no flag", excerpt(word)));
  // "--name=value", or a short flag's "-n10" and "-n=10".
  const std::size_t name_length = word[1] == '-' ? std::min(word.find('='), word.size()) : 2;
  const std::string name = word.substr(0, name_length);
  const auto matches = specs_matching(name);
  if (matches.size() != 1) reject_flag(word[1] == '-' ? name : word, matches);

  const FlagSpec& spec = *matches.front();
  const bool has_attached_value = name_length < word.size();
  std::string value;
  if (has_attached_value) {
    if (!spec.takes_value)
      throw UserError(fmt::format("{} takes no value, but got '{}'", name, excerpt(word)));
    value = word.substr(name_length + (word[name_length] == '=' ? 1 : 0));
  } else if (spec.takes_value) {
    if (++at == words.size() || looks_like_flag(words[at]))
      throw UserError(fmt::format("{} needs a value", name));
    value = words[at];
  }
  given_[first_name(spec)].push_back(std::move(value));
  return at + 1;
}

Flags Flags::parse(const std::vector<std::string>& words) {
  Flags flags;
  for (std::size_t at = 0; at < words.size();) at = flags.read_flag(words, at);
  for (const FlagSpec& spec : flag_specs()) {
    if (spec.support == Support::kRefused && flags.has(first_name(spec))) {
      throw UserError(fmt::format("{} is not supported: {}", first_name(spec), spec.remark));
    }
  }
  return flags;
}

Flags Flags::parse_loosely(const std::vector<std::string>& words) {
  std::vector<std::string> separate;
  for (const std::string& word : words) std::ranges::move(unglued(word), std::back_inserter(separate));
  Flags flags;
  for (std::size_t at = 0; at < separate.size();) {
    try {
      at = looks_like_flag(separate[at]) ? flags.read_flag(separate, at) : at + 1;
    } catch (const UserError&) {
      ++at;  // a flag of another version of upstream
    }
  }
  return flags;
}

std::string Flags::value(const std::string& name, const std::string& otherwise) const {
  return has(name) ? given_.at(name).back() : otherwise;
}

std::vector<std::string> Flags::values(const std::string& name) const {
  return has(name) ? given_.at(name) : std::vector<std::string>{};
}

int Flags::number(const std::string& name, int least, int otherwise) const {
  if (!has(name)) return otherwise;
  const std::string text = value(name);
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < least) {
    throw UserError(
        fmt::format("{} needs a whole number of {} or more, but got '{}'", name, least, excerpt(text)));
  }
  return number;
}

std::string Flags::one_of(const std::vector<std::string>& names) const {
  std::string chosen;
  for (const std::string& name : names) {
    if (!has(name)) continue;
    if (!chosen.empty()) throw UserError(fmt::format("{} and {} exclude each other", chosen, name));
    chosen = name;
  }
  return chosen;
}

std::vector<std::string> Flags::notes() const {
  std::vector<std::string> lines;
  for (const auto& each : given_) {
    const FlagSpec& spec = *specs_by_name().at(each.first);
    if (spec.support == Support::kIgnored || spec.support == Support::kUnchecked) {
      lines.push_back(fmt::format("{} {}", each.first, spec.remark));
    }
  }
  return lines;
}

std::vector<std::string> Flags::unchecked() const {
  std::vector<std::string> names;
  for (const auto& each : given_) {
    if (specs_by_name().at(each.first)->support == Support::kUnchecked) names.push_back(each.first);
  }
  return names;
}

}  // namespace assay::upstream
