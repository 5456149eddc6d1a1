// Hashes of the files that make up a stack.
#pragma once

#include <string>
#include <vector>

#include "app/platform/command.h"

namespace assay::run {

// Of the files at or under `paths`, without reading them: a hash of their names and sizes, which is the same
// wherever one build is installed, then a colon, then a hash of their places and modification times.
std::string listing_digest(const std::vector<std::string>& paths);

// The part of a listing_digest that can be compared between machines.
std::string portable_part(const std::string& listing_digest);

// Of the names and contents of `files`, wherever they lie.
std::string content_digest(const std::vector<std::string>& files);

// Those of `variables` whose names stand in quotes in a Python file among `files`, which may then read them.
platform::Variables variables_named_in(const std::vector<std::string>& files, platform::Variables variables);

}  // namespace assay::run
