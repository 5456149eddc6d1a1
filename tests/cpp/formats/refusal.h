#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "core/user_error.h"

namespace assay {

inline void expect_refusal(const std::function<void()>& action, const std::string& words) {
  EXPECT_THAT(action, testing::ThrowsMessage<UserError>(testing::HasSubstr(words)));
}

}  // namespace assay
