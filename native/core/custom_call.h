// Calls the kernels that users register through the C header.
#pragma once

#include "core/registry.h"

namespace edgeling {

// file_name is the out overload's: `ns::op.out` or `ns::op.overload_out`.
const edgeling_kernel* find_custom_kernel(Span<const edgeling_plugin* const> plugins, Text file_name);

// The part of an instruction's arguments that the kernel sees: the return value, which repeats the results, is cut off.
Span<const int32_t> custom_arguments(Span<const int32_t> slots);

Status call_custom_kernel(const edgeling_kernel& kernel, Context& ctx, Value* values, Span<const int32_t> slots);

}  // namespace edgeling
