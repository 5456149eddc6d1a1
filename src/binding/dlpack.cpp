#include "binding/dlpack.h"

#include <fmt/core.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <stdexcept>

namespace assay::binding {
namespace {

using numeric::DType;

struct DLPackType {
  std::uint8_t code;
  std::uint8_t bits;
  DType dtype;
  std::uint16_t lanes = 1;
};

// The codes are those of DLDataTypeCode in dlpack.h.
constexpr std::array<DLPackType, 19> kDLPackTypes{{
    {2, 64, DType::kFloat64},    {2, 32, DType::kFloat32},
    {2, 16, DType::kFloat16},    {4, 16, DType::kBFloat16},
    {10, 8, DType::kFloat8E4M3}, {11, 8, DType::kFloat8E4M3Fnuz},
    {12, 8, DType::kFloat8E5M2}, {13, 8, DType::kFloat8E5M2Fnuz},
    {14, 8, DType::kFloat8E8M0}, {17, 4, DType::kFloat4Pair, 2},
    {0, 64, DType::kInt64},      {0, 32, DType::kInt32},
    {0, 16, DType::kInt16},      {0, 8, DType::kInt8},
    {1, 64, DType::kUInt64},     {1, 32, DType::kUInt32},
    {1, 16, DType::kUInt16},     {1, 8, DType::kUInt8},
    {6, 8, DType::kBool},
}};

DType dtype_from_dlpack(const nanobind::dlpack::dtype& type) {
  const auto* found = std::ranges::find_if(kDLPackTypes, [&](const DLPackType& known) {
    return known.code == type.code && known.bits == type.bits && known.lanes == type.lanes;
  });
  if (found == kDLPackTypes.end()) {
    throw std::invalid_argument(
        fmt::format("unsupported DLPack dtype (code {}, {} bits)", type.code, type.bits));
  }
  return found->dtype;
}

int cuda_device_from_dlpack(const nanobind::dlpack::device& device) {
  switch (device.device_type) {
    case nanobind::device::cpu::value:
    case nanobind::device::cuda_host::value:
      return -1;
    case nanobind::device::cuda::value:
    case nanobind::device::cuda_managed::value:
      return device.device_id;
    default:
      throw std::invalid_argument(fmt::format("unsupported DLPack device type {}", device.device_type));
  }
}

}  // namespace

numeric::Tensor borrow(nanobind::handle capsule) {
  // A DLManagedTensor starts with its DLTensor.
  const auto* source =
      static_cast<const nanobind::dlpack::dltensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (source == nullptr) throw nanobind::python_error();
  if (source->ndim > numeric::kMaxRank) {
    throw std::invalid_argument(
        fmt::format("a tensor has {} axes; the limit is {}", source->ndim, numeric::kMaxRank));
  }
  numeric::Tensor tensor{.data = static_cast<char*>(source->data) + source->byte_offset,
                         .dtype = dtype_from_dlpack(source->dtype),
                         .rank = source->ndim,
                         .cuda_device = cuda_device_from_dlpack(source->device)};
  std::int64_t row_major_stride = 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    tensor.shape[axis] = source->shape[axis];
    tensor.strides[axis] = source->strides != nullptr ? source->strides[axis] : row_major_stride;
    row_major_stride *= source->shape[axis];
  }
  return tensor;
}

std::optional<numeric::Tensor> borrow_optional(nanobind::handle capsule) {
  return capsule.is_none() ? std::nullopt : std::optional(borrow(capsule));
}

}  // namespace assay::binding
