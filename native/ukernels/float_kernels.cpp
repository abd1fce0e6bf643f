// One instruction set's float microkernels. The build names the table in EDGELING_TABLE.
#include "ukernels/depthwise.h"
#include "ukernels/gemm.h"
#include "ukernels/rearrange.h"
#include "ukernels/rows.h"
#include "ukernels/winograd.h"

namespace edgeling {
namespace {

struct FloatProduct : FloatEpilogue {
  static constexpr int64_t kDepth = 768;

  template <int kLane>
  static EL_INLINE F accumulate(F sum, I a, I b) {
#ifdef EDGELING_MULTIPLY_BY_LANE
    return vfmaq_laneq_f32(sum, (F)b, (F)a, kLane);
#else
    return mul_add((F)a, (F)b, sum);
#endif
  }
};

struct FloatDepthwise : FloatEpilogue {
  using Element = float;

  template <class Lanes>
  static EL_INLINE F start(const Epilogue&, int64_t, Lanes) {
    return F{};
  }
};

void max_pool(const Patch& patch, float* out) {
  reduce_patch<float>(
      patch, -kInfinity, [](F most, F x)
  EL_LAMBDA { return select(x != x, x, at_least(most, x)); },
      [=](int64_t c, F most, auto lanes) EL_LAMBDA { store(out + c, most, lanes); });
}

void sum_pool(const Patch& patch, float divisor, float* out) {
  reduce_patch<float>(
      patch, 0.0f, [](F sum, F x) EL_LAMBDA { return sum + x; },
      [=](int64_t c, F sum, auto lanes) EL_LAMBDA { store(out + c, sum / divisor, lanes); });
}

}  // namespace

extern const FloatKernels EDGELING_TABLE;
const FloatKernels EDGELING_TABLE = {
    kTilePanels * kPanel, multiply<FloatProduct>, convolve_depthwise<FloatDepthwise>, winograd_weights, winograd_input,
    winograd_output, max_pool, sum_pool, activate, arithmetic, exponentiate, normalize, transpose_matrix, pack_panel,
};

}  // namespace edgeling
