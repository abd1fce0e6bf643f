#include "kernels/mcu/fixed_point.h"

namespace edgeling::kernels::mcu {

Status prepare_result(Context& ctx, Tensor& out, const Shape& shape, int64_t zero_point, int64_t low, int64_t high,
                      Levels& levels, DType dtype) {
  EL_REQUIRE(out.dtype == dtype, "the result must be {}", dtype);
  EL_REQUIRE(is_int8(zero_point) && is_int8(low) && is_int8(high) && low <= high, "its levels are not those of int8");
  EL_TRY(ctx.resize(out, shape));
  EL_REQUIRE(out.capacity <= kMostElements, "the result has more than {} bytes", kMostElements);
  levels = {static_cast<int32_t>(zero_point), static_cast<int32_t>(low), static_cast<int32_t>(high)};
  return kOk;
}

}  // namespace edgeling::kernels::mcu
