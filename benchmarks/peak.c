/* Prints one core's peak rates in GMAC/s: of float32 multiply-adds, and of byte dot products (0 if it has none). */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
#define BYTES 64
#elif defined(__AVX2__)
#define BYTES 32
#else
#define BYTES 16
#endif

#if defined(__x86_64__)
#define FLOAT_STEP "vfmadd231ps %1, %1, %0"
#define REGISTER "v"
#if defined(__AVX512VNNI__)
#define BYTE_STEP "vpdpbusd %1, %1, %0"
#elif defined(__AVXVNNI__)
#define BYTE_STEP "%{vex%} vpdpbusd %1, %1, %0"
#endif
#else
#define FLOAT_STEP "fmla %0.4s, %1.4s, %1.4s"
#define REGISTER "w"
#if defined(__ARM_FEATURE_DOTPROD)
#define BYTE_STEP "sdot %0.4s, %1.16b, %1.16b"
#endif
#endif

typedef float Vector __attribute__((vector_size(BYTES)));
enum { kChains = 12, kSteps = 100000, kTries = 50 };

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

/* The most instructions in a nanosecond, over independent chains of them. */
#define DEFINE_RATE(name, step)                                              \
  static double name(void) {                                                 \
    double best = 0;                                                         \
    for (int try = 0; try < kTries; ++try) {                                 \
      Vector sums[kChains] = {{0}}, factor = {1};                            \
      const double start = seconds();                                        \
      for (int i = 0; i < kSteps; ++i) {                                     \
        _Pragma("GCC unroll 12") for (int j = 0; j < kChains; ++j) {         \
          __asm__ volatile(step : "+" REGISTER(sums[j]) : REGISTER(factor)); \
        }                                                                    \
      }                                                                      \
      const double rate = 1e-9 * kChains * kSteps / (seconds() - start);     \
      if (rate > best) best = rate;                                          \
    }                                                                        \
    return best;                                                             \
  }

DEFINE_RATE(float_rate, FLOAT_STEP)
#ifdef BYTE_STEP
DEFINE_RATE(byte_rate, BYTE_STEP)
#else
static double byte_rate(void) { return 0; }
#endif

int main(void) { return printf("%f %f\n", float_rate() * BYTES / 4, byte_rate() * BYTES) < 0; }
