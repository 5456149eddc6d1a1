// A Walk as a CUDA kernel takes it, and loads and stores through one.
#pragma once

#include <cuda_fp16.h>

#include <bit>
#include <cstdint>

#include "core/numeric/cuda/launch.cuh"
#include "core/numeric/elements.h"
#include "core/numeric/walk.h"

namespace assay::numeric::cuda {

// An axis that divides by multiplying (Granlund and Montgomery): a GPU has no integer division.
struct Axis {
  Axis() = default;
  Axis(std::int64_t given_extent, std::int64_t given_stride)
      : extent(given_extent), stride(given_stride), shift(static_cast<int>(std::bit_width(extent - 1))) {
    // magic = floor(2^64 * (2^shift - extent) / extent) + 1, by long division.
    std::uint64_t remainder = (std::uint64_t{1} << shift) - extent;
    for (int bit = 0; bit < 64; ++bit) {
      remainder *= 2;
      magic = magic * 2 + (remainder >= extent ? 1 : 0);
      if (remainder >= extent) remainder -= extent;
    }
    ++magic;
  }

  __device__ std::uint64_t divide(std::uint64_t n) const { return (__umul64hi(n, magic) + n) >> shift; }

  std::uint64_t extent = 1;
  std::int64_t stride = 0;
  std::uint64_t magic = 0;
  int shift = 0;
};

struct View {
  // An absent tensor reads as zeros.
  View(const Tensor* tensor, const AxisOrder& order) {
    if (tensor == nullptr) return;
    const Walk walk(*tensor, order);
    data = walk.data;
    dtype = walk.dtype;
    element_size = walk.element_size;
    floats = is_float(dtype);
    dense = walk.dense();
    inner_rank = walk.rank - 1;
    outer_stride = walk.strides[inner_rank];
    for (int axis = 0; axis < inner_rank; ++axis) inner[axis] = Axis(walk.shape[axis], walk.strides[axis]);
  }

  __device__ std::int64_t offset_of(std::uint64_t position) const {
    std::int64_t offset = 0;
#pragma unroll 1
    for (int axis = 0; axis < inner_rank; ++axis) {
      const std::uint64_t above = inner[axis].divide(position);
      offset += static_cast<std::int64_t>(position - above * inner[axis].extent) * inner[axis].stride;
      position = above;
    }
    return offset + static_cast<std::int64_t>(position) * outer_stride;
  }

  void* data = nullptr;
  DType dtype = DType::kFloat64;
  int element_size = 8;
  bool floats = true;
  bool dense = true;
  int inner_rank = 0;
  std::int64_t outer_stride = 1;
  Axis inner[kMaxRank - 1];
};

template <typename T>
struct PerThread {
  __device__ T& operator[](int i) { return items[i]; }
  __device__ const T& operator[](int i) const { return items[i]; }

  T items[kPerThread];
};

using Offsets = PerThread<std::int64_t>;
using Bits = PerThread<std::uint64_t>;
using Values = PerThread<double>;

// kDense promises that every view of the kernel is dense, which makes all addresses one base plus constants.
template <bool kDense>
__device__ __forceinline__ Offsets offsets_in(const View& view, Tile tile) {
  Offsets offsets;
#pragma unroll
  for (int i = 0; i < kPerThread; ++i)
    offsets[i] = kDense ? tile.position(i) : view.offset_of(tile.position(i));
  return offsets;
}

template <typename Stored, bool kDense>
__device__ __forceinline__ Bits fetch_as(const View& view, Tile tile) {
  const Offsets offsets = offsets_in<kDense>(view, tile);
  Bits bits;
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    bits[i] = view.data != nullptr && tile.has(i) ? static_cast<const Stored*>(view.data)[offsets[i]] : 0;
  }
  return bits;
}

// Starts the loads, and gives zeros past the end. Nothing waits for them until `decode`.
template <bool kDense>
__device__ __forceinline__ Bits fetch(const View& view, Tile tile) {
  if (view.element_size == 2) return fetch_as<std::uint16_t, kDense>(view, tile);
  if (view.element_size == 4) return fetch_as<std::uint32_t, kDense>(view, tile);
  if (view.element_size == 8) return fetch_as<std::uint64_t, kDense>(view, tile);
  return fetch_as<std::uint8_t, kDense>(view, tile);
}

template <typename Decode>
__device__ __forceinline__ Values decode_each(const Bits& bits, const Decode& decode_one) {
  Values values;
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) values[i] = decode_one(bits[i]);
  return values;
}

__device__ __forceinline__ Values decode_float64(const Bits& bits) {
  return decode_each(bits, [](std::uint64_t b) { return __longlong_as_double(static_cast<long long>(b)); });
}

__device__ __forceinline__ Values decode(const View& view, const Bits& bits) {
  if (view.dtype == DType::kFloat64) return decode_float64(bits);
  if (view.dtype == DType::kFloat32)
    return decode_each(bits, [](std::uint32_t b) { return float_from_bits(b); });
  if (view.dtype == DType::kBFloat16) {
    return decode_each(bits, [](std::uint32_t b) { return decode_narrow(DType::kBFloat16, b); });
  }
  if (view.dtype == DType::kFloat16) {
    return decode_each(bits, [](std::uint16_t b) { return __half2float(__ushort_as_half(b)); });
  }
  if (view.floats) return decode_each(bits, [&](std::uint32_t b) { return decode_narrow(view.dtype, b); });
  return decode_each(bits, [&](std::uint64_t b) { return integer_value(view.dtype, view.element_size, b); });
}

template <bool kDense>
__device__ __forceinline__ void store(const View& view, Tile tile, const Values& values) {
  const Offsets offsets = offsets_in<kDense>(view, tile);
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    if (tile.has(i)) static_cast<double*>(view.data)[offsets[i]] = values[i];
  }
}

}  // namespace assay::numeric::cuda
