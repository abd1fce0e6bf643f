#include "runner/agreement.h"

#include <math.h>

namespace edgeling::runner {
namespace {

constexpr double kExact = 200;
constexpr Agreement kUnlike{-kExact, HUGE_VAL, false};

struct Element {
  double real = 0, imaginary = 0;
};

Element element_at(const uint8_t* address, DType dtype) {
  const DType part = !is_complex(dtype) ? dtype : dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
  alignas(8) uint8_t aligned[16];
  memcpy(aligned, address, element_size(dtype));
  if (dtype == DType::kBool) aligned[0] = aligned[0] != 0;
  double parts[2] = {};
  convert(parts, DType::kFloat64, aligned, part, is_complex(dtype) ? 2 : 1);
  return {parts[0], parts[1]};
}

class Sums {
 public:
  void add(Element want, Element have) {
    const double size = hypot(want.real, want.imaginary);
    const double error = hypot(want.real - have.real, want.imaginary - have.imaginary);
    if (size < 1e18) {
      unlike_ |= !isfinite(error);
      signal_ += size * size;
      noise_ += error * error;
      largest_ = max(largest_, error);
    } else {
      // A mask's fill value is compared apart, since it would drown the rest.
      const bool same = isnan(size) ? isnan(have.real) || isnan(have.imaginary)
                                    : (want.real == have.real && want.imaginary == have.imaginary);
      unlike_ |= !same && !(isfinite(size) && error <= 1e-3 * size);
    }
  }

  Agreement judge(const Tolerance& tolerance) const {
    if (unlike_) return kUnlike;
    if (noise_ == 0) return {kExact, 0, true};
    const double sqnr = min(max(10 * log10(signal_ / noise_), -kExact), kExact - 1);
    return {sqnr, largest_, sqnr >= tolerance.least_sqnr || largest_ <= tolerance.step * tolerance.most_steps};
  }

 private:
  double signal_ = 0, noise_ = 0, largest_ = 0;
  bool unlike_ = false;
};

double number_of(const edgeling_value& scalar) {
  return scalar.kind == EDGELING_KIND_FLOAT ? scalar.real : static_cast<double>(scalar.integer);
}

}  // namespace

Agreement compare(const edgeling_value& expected, const edgeling_value& actual, const Tolerance& tolerance) {
  Sums sums;
  // A bundle cannot hold these, and a program gives the same one in every run.
  if (actual.kind == EDGELING_KIND_NONE || actual.kind == EDGELING_KIND_STRING) return sums.judge(tolerance);
  if (actual.kind != expected.kind) return kUnlike;
  if (actual.kind != EDGELING_KIND_TENSOR) {
    sums.add({number_of(expected)}, {number_of(actual)});
    return sums.judge(tolerance);
  }
  const Shape shape(expected.sizes, static_cast<int>(expected.rank));
  if (actual.dtype != expected.dtype || shape != Shape(actual.sizes, static_cast<int>(actual.rank))) return kUnlike;
  const DType dtype = static_cast<DType>(expected.dtype);
  const size_t width = element_size(dtype);
  for (int64_t i = 0, count = shape.numel(); i < count; ++i) {
    int64_t place = 0, rest = i;
    for (int dim = shape.rank; dim-- > 0; rest /= shape[dim]) place += rest % shape[dim] * expected.strides[dim];
    sums.add(element_at(static_cast<const uint8_t*>(expected.data) + place * width, dtype),
             element_at(static_cast<const uint8_t*>(actual.data) + i * width, dtype));
  }
  return sums.judge(tolerance);
}

}  // namespace edgeling::runner
