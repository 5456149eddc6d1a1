// Hashes of the files that make up a stack.
#pragma once

#include <map>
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

// By path, the source_digest of files and installed packages that cases read.
using Sources = std::map<std::string, std::string>;

// A folder's listing_digest. For a file, a hash of its contents, then a colon, then a hash of the variables
// whose names stand in quotes in it, which a Python file may then read.
std::string source_digest(const std::string& path);

// The first of `sources` that has been edited since, or empty. One that is gone may have been a scratch file.
std::string first_edited(const Sources& sources);

}  // namespace assay::run
