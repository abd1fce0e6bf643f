// Element types, and conversion between the 16-bit floats and float.
#pragma once

#include "core/base.h"

namespace edgeling {

enum class DType : uint8_t {
  kUInt8 = EDGELING_UINT8,
  kInt8 = EDGELING_INT8,
  kInt16 = EDGELING_INT16,
  kInt32 = EDGELING_INT32,
  kInt64 = EDGELING_INT64,
  kFloat16 = EDGELING_FLOAT16,
  kFloat32 = EDGELING_FLOAT32,
  kFloat64 = EDGELING_FLOAT64,
  kComplex64 = EDGELING_COMPLEX64,
  kComplex128 = EDGELING_COMPLEX128,
  kBool = EDGELING_BOOL,
  kBFloat16 = EDGELING_BFLOAT16,
  kUInt16 = EDGELING_UINT16,
};

// The bytes of one element, or 0 if the number is no dtype that the runtime knows.
constexpr size_t element_size(int64_t code) {
  constexpr uint8_t kSizes[] = {1, 1, 2, 4, 8, 2, 4, 8, 0, 8, 16, 1, 0, 0, 0, 2};
  return code == EDGELING_UINT16 ? 2 : code >= 0 && code < 16 ? kSizes[code] : 0;
}
constexpr size_t element_size(DType dtype) { return element_size(static_cast<int64_t>(dtype)); }

constexpr bool is_half(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }
constexpr bool is_float(DType dtype) { return is_half(dtype) || dtype == DType::kFloat32 || dtype == DType::kFloat64; }
constexpr bool is_complex(DType dtype) { return dtype == DType::kComplex64 || dtype == DType::kComplex128; }

const char* dtype_name(DType dtype);

inline float from_bfloat16(uint16_t bits) { return bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

inline uint16_t to_bfloat16(float value) {
  const uint32_t bits = bit_cast<uint32_t>(value);
  return value != value ? 0x7FC0 : static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

float from_float16(uint16_t bits);
uint16_t to_float16(float value);

// Converts contiguous elements as Tensor.to does. Neither dtype is complex, unless both are the same.
void convert(void* to, DType to_dtype, const void* from, DType from_dtype, int64_t count);

}  // namespace edgeling
