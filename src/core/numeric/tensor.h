// A borrowed, strided tensor on the CPU or on a CUDA device.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace assay::numeric {

enum class DType {
  kFloat64,
  kFloat32,
  kFloat16,
  kBFloat16,
  kFloat8E4M3,
  kFloat8E5M2,
  kFloat8E4M3Fnuz,
  kFloat8E5M2Fnuz,
  kFloat8E8M0,  // a power of two
  kFloat4Pair,  // two floats in one byte, which is read as that byte's number
  kInt64,
  kInt32,
  kInt16,
  kInt8,
  kUInt64,
  kUInt32,
  kUInt16,
  kUInt8,
  kBool,
};

// By PyTorch's names without the prefix ("bfloat16", "float8_e4m3fn"). An unknown name is a UserError.
DType dtype_named(std::string_view name);
std::string_view name_of(DType dtype);
int size_of(DType dtype);
constexpr bool is_float(DType dtype) { return dtype < DType::kInt64; }

// A floating-point number system.
struct Format {
  int precision = 53;     // significand bits, the hidden one included
  double min_normal = 0;  // below this, the spacing of values stops shrinking
  double max = 0;
};

Format format_of(DType dtype);

inline constexpr int kMaxRank = 16;

struct Tensor {
  void* data = nullptr;
  DType dtype = DType::kFloat64;
  int rank = 0;
  std::array<std::int64_t, kMaxRank> shape{};
  std::array<std::int64_t, kMaxRank> strides{};  // in elements
  int cuda_device = -1;                          // -1: host memory

  std::int64_t size() const;
};

// Where a kernel runs. CUDA kernels are queued on the stream and never wait for it.
struct Queue {
  std::uintptr_t cuda_stream = 0;
  int threads = 1;
};

}  // namespace assay::numeric
