// The few general tools that freestanding code needs in place of the standard library.
// Those that microkernels use are static, so that no copy built for one instruction set is shared with another.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "core/configuration.h"
#include "edgeling.h"

namespace edgeling {

using Status = edgeling_status;
constexpr Status kOk = EDGELING_OK;

// Returns from the enclosing function if the expression failed.
#define EL_TRY(expression)                                                                     \
  do {                                                                                         \
    if (::edgeling::Status status_ = (expression); status_ != ::edgeling::kOk) return status_; \
  } while (0)

// For a small function with many callers. Where code size comes first, they share one copy.
#ifdef __OPTIMIZE_SIZE__
#define EL_SHARED __attribute__((noinline))
#else
#define EL_SHARED
#endif

template <class T>
static constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
static constexpr T max(T a, T b) {
  return a < b ? b : a;
}

static constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// The product of sizes, or INT64_MAX if it overflows, which no request for memory survives.
inline int64_t product(int64_t a) { return a; }
template <class... Rest>
EL_SHARED int64_t product(int64_t a, int64_t b, Rest... rest) {
  int64_t result;
  return __builtin_mul_overflow(a, b, &result) ? INT64_MAX : product(result, rest...);
}

template <class T>
static T load_unaligned(const void* address) {
  T value;
  memcpy(&value, address, sizeof value);
  return value;
}

template <class To, class From>
static To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  return load_unaligned<To>(&from);
}

template <class T>
struct Span {
  T* data = nullptr;
  size_t size = 0;

  T& operator[](size_t i) const { return data[i]; }
  T* begin() const { return data; }
  T* end() const { return data + size; }
};

using Bytes = Span<const uint8_t>;

struct Text {
  const char* data = "";
  size_t size = 0;

  Text() = default;
  Text(const char* characters, size_t length) : data(characters), size(length) {}
  Text(const char* terminated) : data(terminated), size(strlen(terminated)) {}

  bool operator==(Text other) const { return size == other.size && memcmp(data, other.data, size) == 0; }
  bool operator!=(Text other) const { return !(*this == other); }
  bool starts_with(Text prefix) const { return size >= prefix.size && Text(data, prefix.size) == prefix; }
};

template <class T>
struct Optional {
  T value{};
  bool present = false;

  explicit operator bool() const { return present; }
  const T& operator*() const { return value; }
  const T* operator->() const { return &value; }
  T value_or(T otherwise) const { return present ? value : otherwise; }
};

}  // namespace edgeling
