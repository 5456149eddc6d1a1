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
        for (int i = 0; i < length; ++i) std::memcpy(to + i * kSize, from + i * step, kSize);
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
