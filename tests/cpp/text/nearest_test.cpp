#include "app/text/nearest.h"

#include <gtest/gtest.h>

namespace assay::text {

TEST(Nearest, PrefersTheLikelierSlip) {
  EXPECT_EQ(nearest("resnet81", {"resnet101", "resnet18", "resnet50"}), "resnet18");
  EXPECT_EQ(nearest("bf16", {"float16", "bfloat16", "amp_fp16"}), "bfloat16");
  EXPECT_EQ(nearest("TRAIN", {"inference", "training"}), "training");
  EXPECT_EQ(nearest("anything", {}), "");
}

}  // namespace assay::text
