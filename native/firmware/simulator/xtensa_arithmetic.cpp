// The arithmetic that GCC calls and that its library for the lx106 lacks, since that chip has it in ROM. Floats are
// passed in integer registers, so these take their bits.
#include "firmware/simulator/soft_float.h"

namespace {

using soft::Double;
using soft::Single;

template <class U, class S>
U magnitude(S value) {
  return value < 0 ? 0 - static_cast<U>(value) : static_cast<U>(value);
}

template <class U>
U with_sign(bool negative, U value) {
  return negative ? 0 - value : value;
}

uint32_t divide(uint32_t& rest, uint32_t divisor) {
  uint32_t bit = 1, quotient = 0;
  for (; divisor && divisor <= rest >> 1; divisor <<= 1) bit <<= 1;
  for (; bit; bit >>= 1, divisor >>= 1) {
    if (rest >= divisor) rest -= divisor, quotient |= bit;
  }
  return quotient;
}

}  // namespace

extern "C" {

uint64_t __udivmoddi4(uint64_t a, uint64_t b, uint64_t* rest);

uint32_t __addsf3(uint32_t a, uint32_t b) { return Single::add(a, b); }
uint32_t __subsf3(uint32_t a, uint32_t b) { return Single::add(a, b ^ Single::kSign); }
uint32_t __mulsf3(uint32_t a, uint32_t b) { return Single::multiply(a, b); }
uint32_t __divsf3(uint32_t a, uint32_t b) { return Single::divide(a, b); }
uint64_t __adddf3(uint64_t a, uint64_t b) { return Double::add(a, b); }
uint64_t __subdf3(uint64_t a, uint64_t b) { return Double::add(a, b ^ Double::kSign); }
uint64_t __muldf3(uint64_t a, uint64_t b) { return Double::multiply(a, b); }
uint64_t __divdf3(uint64_t a, uint64_t b) { return Double::divide(a, b); }

uint64_t __extendsfdf2(uint32_t a) { return soft::widen(a); }
uint32_t __truncdfsf2(uint64_t a) { return soft::narrow(a); }
uint32_t __floatsisf(int32_t a) { return Single::from_integer(a < 0, magnitude<uint32_t>(a)); }
uint64_t __floatsidf(int32_t a) { return Double::from_integer(a < 0, magnitude<uint32_t>(a)); }
uint32_t __floatunsisf(uint32_t a) { return Single::from_integer(false, a); }
uint64_t __floatunsidf(uint32_t a) { return Double::from_integer(false, a); }
uint32_t __fixunssfsi(uint32_t a) { return Single::to_integer(a); }
uint32_t __fixunsdfsi(uint64_t a) { return Double::to_integer(a); }
uint32_t __fixdfsi(uint64_t a) { return with_sign(a & Double::kSign, Double::to_integer(a)); }

uint64_t __umulsidi3(uint32_t a, uint32_t b) {
  uint32_t low;
  const uint64_t high = soft::multiply_wide(a, b, low);
  return high << 32 | low;
}

uint64_t __muldi3(uint64_t a, uint64_t b) {
  const auto a0 = static_cast<uint32_t>(a), b0 = static_cast<uint32_t>(b);
  const uint32_t cross = a0 * static_cast<uint32_t>(b >> 32) + b0 * static_cast<uint32_t>(a >> 32);
  return __umulsidi3(a0, b0) + (uint64_t{cross} << 32);
}

uint32_t __udivsi3(uint32_t a, uint32_t b) { return divide(a, b); }
uint32_t __umodsi3(uint32_t a, uint32_t b) { return divide(a, b), a; }
uint32_t __divsi3(int32_t a, int32_t b) {
  return with_sign((a ^ b) < 0, __udivsi3(magnitude<uint32_t>(a), magnitude<uint32_t>(b)));
}

uint64_t __udivdi3(uint64_t a, uint64_t b) { return __udivmoddi4(a, b, nullptr); }
uint64_t __umoddi3(uint64_t a, uint64_t b) { return __udivmoddi4(a, b, &a), a; }
uint64_t __divdi3(int64_t a, int64_t b) {
  return with_sign((a ^ b) < 0, __udivdi3(magnitude<uint64_t>(a), magnitude<uint64_t>(b)));
}
}
