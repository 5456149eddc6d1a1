#include "core/numeric/cpu/blocks.h"

#include <cstddef>
#include <cstring>

#include "core/numeric/cpu/convert.h"
#include "core/numeric/elements.h"

namespace assay::numeric::cpu {
namespace {

// Calls visit with an unsigned integer of `size` bytes.
template <typename Visit>
void with_bits_of_size(int size, const Visit& visit) {
  switch (size) {
    case 1:
      return visit(std::uint8_t{});
    case 2:
      return visit(std::uint16_t{});
    case 4:
      return visit(std::uint32_t{});
    default:
      return visit(std::uint64_t{});
  }
}

template <typename Bits>
Bits bits_at(const std::byte* elements, std::int64_t i) {
  Bits bits = 0;
  std::memcpy(&bits, elements + i * std::int64_t{sizeof bits}, sizeof bits);
  return bits;
}

// `step` is in bytes.
template <typename Bits>
HWY_INLINE void copy_strided(const std::byte* from, std::int64_t step, int count, std::byte* to) {
  HWY_UNROLL(8)
  for (int i = 0; i < count; ++i) std::memcpy(to + i * sizeof(Bits), from + i * step, sizeof(Bits));
}

// A tensor mapped from a file may start at any byte.
bool usable_in_place(const Walk& walk, Block block) {
  const bool aligned = (reinterpret_cast<std::uintptr_t>(walk.data) & (walk.element_size - 1)) == 0;
  return walk.dense() && aligned && block.count == block.padded();
}

// The block's elements side by side and padded, still in their own dtype.
const std::byte* pack(const Walk& walk, Block block, Buffer& buffer) {
  const auto* elements = static_cast<const std::byte*>(walk.data);
  if (usable_in_place(walk, block)) return elements + block.begin * walk.element_size;
  auto* packed = reinterpret_cast<std::byte*>(buffer.data());
  with_bits_of_size(walk.element_size, [&]<typename Bits>(Bits) {
    constexpr std::int64_t kSize = sizeof(Bits);
    const std::int64_t step = walk.strides[0] * kSize;
    walk.for_each_run(block.begin, block.count, [=](int done, std::int64_t offset, int length) {
      const std::byte* from = elements + offset * kSize;
      std::byte* to = packed + done * kSize;
      if (step == kSize) {
        std::copy_n(from, length * kSize, to);
      } else {
        copy_strided<Bits>(from, step, length, to);
      }
    });
    std::fill(packed + block.count * kSize, packed + block.padded() * kSize, std::byte{});
  });
  return packed;
}

void convert_integers(const Walk& walk, const std::byte* packed, int count, double* to) {
  with_bits_of_size(walk.element_size, [&]<typename Bits>(Bits) {
    for (int i = 0; i < count; ++i) to[i] = integer_value(walk.dtype, sizeof(Bits), bits_at<Bits>(packed, i));
  });
}

}  // namespace

const double* read(const Walk& walk, Block block, Buffer& buffer) {
  if (walk.dtype == DType::kFloat64) return reinterpret_cast<const double*>(pack(walk, block, buffer));
  Buffer staging;
  const std::byte* packed = pack(walk, block, staging);
  if (is_float(walk.dtype)) {
    convert_floats(walk.dtype, packed, block.padded(), buffer.data());
  } else {
    convert_integers(walk, packed, block.padded(), buffer.data());
  }
  return buffer.data();
}

const double* read_optional(const Walk* walk, Block block, Buffer& buffer) {
  static constexpr Buffer kZeros{};
  return walk != nullptr ? read(*walk, block, buffer) : kZeros.data();
}

std::optional<Walk> gather_chunk(const Walk& walk, Range chunk) {
  // Only a transposed tensor comes back to the same cache lines. Short strips of each run keep those in
  // cache.
  constexpr int kStrip = 32;
  if (walk.rank < 2 || walk.strides[1] != 1 || walk.shape[0] < kStrip) return std::nullopt;
  thread_local std::array<Buffer, kChunkSize / kBlockSize> memory;
  const int count = static_cast<int>(chunk.end - chunk.begin);
  with_bits_of_size(walk.element_size, [&]<typename Bits>(Bits) {
    constexpr std::int64_t kSize = sizeof(Bits);
    auto* const copy = reinterpret_cast<std::byte*>(memory.data());
    const auto* const elements = static_cast<const std::byte*>(walk.data);
    const std::int64_t step = walk.strides[0] * kSize;
    for (int strip = 0; strip < std::min<std::int64_t>(walk.shape[0], count); strip += kStrip) {
      walk.for_each_run(chunk.begin, count, [=](int done, std::int64_t offset, int length) {
        if (length <= strip) return;
        copy_strided<Bits>(elements + offset * kSize + strip * step, step, std::min(kStrip, length - strip),
                           copy + (done + strip) * kSize);
      });
    }
  });
  const Tensor dense{.data = memory.data(), .dtype = walk.dtype, .rank = 1, .shape = {count}, .strides = {1}};
  return Walk(dense, row_major_order(dense));
}

const double* read_distances(const Walk& a, const Walk& b, Block block, Buffer& buffer) {
  Buffer a_staging;
  Buffer b_staging;
  const std::byte* a_packed = pack(a, block, a_staging);
  const std::byte* b_packed = pack(b, block, b_staging);
  const int count = block.padded();
  if (std::memcmp(a_packed, b_packed, static_cast<std::size_t>(count) * a.element_size) == 0) {
    return read_optional(nullptr, block, buffer);
  }
  with_bits_of_size(a.element_size, [&]<typename Bits>(Bits) {
    for (int i = 0; i < count; ++i) {
      buffer[i] =
          integer_distance(a.dtype, sizeof(Bits), bits_at<Bits>(a_packed, i), bits_at<Bits>(b_packed, i));
    }
  });
  return buffer.data();
}

double* destination(const Walk& walk, Block block, Buffer& buffer) {
  return usable_in_place(walk, block) ? static_cast<double*>(walk.data) + block.begin : buffer.data();
}

void write(const Walk& walk, Block block, const double* values) {
  auto* elements = static_cast<double*>(walk.data);
  if (walk.dense() && values == elements + block.begin) return;
  const std::int64_t step = walk.strides[0];
  walk.for_each_run(block.begin, block.count, [=](int done, std::int64_t offset, int length) {
    if (step == 1) {
      std::copy_n(values + done, length, elements + offset);
    } else {
      for (int i = 0; i < length; ++i) elements[offset + i * step] = values[done + i];
    }
  });
}

}  // namespace assay::numeric::cpu
