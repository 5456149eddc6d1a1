#include "app/bisect/checkout_paths.h"

namespace assay::bisect {
namespace {

namespace fs = std::filesystem;

// A bare word, such as "training" or "inductor", is not a path even if a folder has that name.
bool looks_like_a_path(const std::string& word) {
  return word == "." || fs::path(word).has_parent_path() || fs::path(word).has_extension();
}

bool stays_inside(const fs::path& relative) { return !relative.empty() && *relative.begin() != ".."; }

}  // namespace

CheckoutPaths::CheckoutPaths(const fs::path& working_tree, fs::path checkout)
    : working_tree_(working_tree.empty() ? fs::path() : fs::weakly_canonical(working_tree)),
      checkout_(std::move(checkout)) {}

std::string CheckoutPaths::redirect_word(const std::string& word, const Accepts& accepts) const {
  if (working_tree_.empty()) return word;
  if (looks_like_a_path(word)) {
    // The last part is not resolved: in the repository it may be a link, as an environment's python is.
    const fs::path absolute = fs::absolute(word);
    std::error_code too_long;
    const fs::path named =
        (fs::weakly_canonical(absolute.parent_path(), too_long) / absolute.filename()).lexically_normal();
    for (const fs::path& relative :
         {named.lexically_relative(working_tree_), fs::path(word).lexically_normal()}) {
      if (relative.is_relative() && stays_inside(relative) && accepts(relative.generic_string())) {
        return (checkout_ / relative).lexically_normal().string();
      }
    }
  }
  // As in --preload=FILE, NAME=FOLDER:FOLDER and FILE.py:BUILDER.
  auto separator = word.find('=');
  if (separator == std::string::npos) separator = word.find_last_of(":;");
  if (separator == std::string::npos) return word;
  return redirect_word(word.substr(0, separator), accepts) + word[separator] +
         redirect_word(word.substr(separator + 1), accepts);
}

std::set<std::string> CheckoutPaths::find_in(const std::vector<std::string>& arguments) const {
  std::set<std::string> built;
  for (const std::string& word : arguments) {
    static_cast<void>(redirect_word(word, [&](const std::string& relative) {
      std::error_code too_long;
      if (fs::exists(checkout_ / relative, too_long)) built.insert(relative);
      return built.contains(relative);
    }));
  }
  return built;
}

std::vector<std::string> CheckoutPaths::redirect(std::vector<std::string> arguments,
                                                 const std::set<std::string>& built) const {
  for (std::string& word : arguments) {
    word = redirect_word(word, [&built](const std::string& relative) { return built.contains(relative); });
  }
  return arguments;
}

}  // namespace assay::bisect
