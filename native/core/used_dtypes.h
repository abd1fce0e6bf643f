// The dtypes that tensors may have. `edgeling firmware` writes its own in place of this file, with its program's.
#pragma once

#include "core/dtype.h"

namespace edgeling {

constexpr bool is_used(DType) { return true; }

}  // namespace edgeling
