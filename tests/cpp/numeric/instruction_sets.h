// Runs a suite once for each instruction set that the CPU kernels are compiled for.
#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cstdint>
#include <string>

namespace assay::numeric {

class OnEachInstructionSet : public testing::TestWithParam<std::int64_t> {
  void SetUp() override {
    if ((hwy::SupportedTargets() & GetParam()) == 0)
      GTEST_SKIP() << "this processor lacks the instruction set";
    // Better targets have lower bits.
    hwy::DisableTargets(GetParam() - 1);
  }
  void TearDown() override { hwy::DisableTargets(0); }
};

inline auto instruction_sets() { return testing::Values(HWY_AVX3, HWY_AVX2, HWY_STATIC_TARGET); }

inline std::string instruction_set_name(const testing::TestParamInfo<std::int64_t>& target) {
  return std::to_string(target.index) + hwy::TargetName(target.param);
}

}  // namespace assay::numeric
