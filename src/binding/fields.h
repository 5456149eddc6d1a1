// Binds a plain struct field by field.
#pragma once

#include <nanobind/nanobind.h>

#include <nlohmann/json.hpp>

// For NLOHMANN_JSON_PASTE, which applies one of these to each name. `Bound` is the struct.
#define ASSAY_WRITABLE_FIELD(field) bound.def_rw(#field, &Bound::field);
#define ASSAY_READABLE_FIELD(field) bound.def_ro(#field, &Bound::field);

// Python may make one and set its fields.
#define ASSAY_BIND_STRUCT(module, Type, ...)                                     \
  [&] {                                                                          \
    using Bound = Type;                                                          \
    auto bound = nanobind::class_<Bound>(module, #Type).def(nanobind::init<>()); \
    NLOHMANN_JSON_PASTE(ASSAY_WRITABLE_FIELD, __VA_ARGS__)                       \
    return bound;                                                                \
  }()

// Python may only read it.
#define ASSAY_BIND_READ_ONLY(module, Type, ...)            \
  [&] {                                                    \
    using Bound = Type;                                    \
    auto bound = nanobind::class_<Bound>(module, #Type);   \
    NLOHMANN_JSON_PASTE(ASSAY_READABLE_FIELD, __VA_ARGS__) \
    return bound;                                          \
  }()
