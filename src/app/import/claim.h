// What an imported text says, in the order that it says it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/results/case.h"

namespace assay::import {

struct Claim {
  enum class Kind {
    kResult,   // this case has this status
    kCommand,  // the same, unless the message has results for the model: then it only shows how to run them
    kMention,  // this case, given with no status: it is a failure if it is new, and otherwise unchanged
    // The thread's failures that fit the key now pass, except those named ...
    kOnlyTheFollowingFail,  // later in this message
    kTheRestAreFixed,       // anywhere in this message
    kAllAreFixed,           // the same, even if it names none
  };

  Kind kind = Kind::kResult;
  CaseKey key;  // empty where the text does not say
  std::string status;
  std::string status_before;  // what a list of fixed cases says that it was
  std::string detail;         // the RMSE line
  std::string issue;
  std::string origin;  // see TableEntry
  int batch_size = 0;
  int line = 0;
  int message = 0;  // which of the thread's messages

  [[nodiscard]] bool is_sweep() const { return kind > Kind::kMention; }
};

// One file: a CSV, a log, or a bug report with its replies.
struct Thread {
  std::string name;
  std::vector<Claim> claims;
  std::map<std::string, std::string> environment;
  std::set<int> incomplete_messages;  // some of their results are cut off or unreadable

  // Each starts with FILE:LINE.
  std::vector<std::string> not_understood;
  std::vector<std::string> remarks;
};

}  // namespace assay::import
