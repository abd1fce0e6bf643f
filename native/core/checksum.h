#pragma once

#include "core/base.h"

namespace edgeling {

// XXH64 with seed 0.
uint64_t checksum(Bytes bytes);

}  // namespace edgeling
