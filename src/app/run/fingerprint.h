// Hashes of the files that make up a stack.
#pragma once

#include <string>
#include <vector>

namespace assay::run {

// Of the files at or under `paths`, without reading them: a hash of their names and sizes, which is the same
// wherever one build is installed, then a colon, then a hash of their places and modification times.
std::string listing_digest(const std::vector<std::string>& paths);

// The part of a listing_digest that can be compared between machines.
std::string portable_part(const std::string& listing_digest);

// Of the names and contents of `files`, wherever they lie.
std::string content_digest(const std::vector<std::string>& files);

}  // namespace assay::run
