// Makes the paths among the run's arguments name the commit under test, not the user's own files.
#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

namespace assay::bisect {

// A path can mean a file of the checkout in two ways: it leads into the user's working tree, or it is
// relative and is taken from the checkout's root. It does mean that if the file is there once the bad end is
// built, and then it does at every commit: where one lacks the file, the user's copy must not stand in for
// it.
class CheckoutPaths {
 public:
  // With an empty `working_tree`, nothing is changed.
  CheckoutPaths(const std::filesystem::path& working_tree, std::filesystem::path checkout);

  // The files that the arguments name and the checkout now has, relative to its root.
  [[nodiscard]] std::set<std::string> find_in(const std::vector<std::string>& arguments) const;
  [[nodiscard]] std::vector<std::string> redirect(std::vector<std::string> arguments,
                                                  const std::set<std::string>& built) const;

 private:
  using Accepts = std::function<bool(const std::string& relative)>;
  [[nodiscard]] std::string redirect_word(const std::string& word, const Accepts& accepts) const;

  std::filesystem::path working_tree_;
  std::filesystem::path checkout_;
};

}  // namespace assay::bisect
