// The part of the fuzz target that takes a file's task.
#pragma once

#include "core/base.h"

namespace edgeling {

// Reads the model's task, prepares inputs by it, and makes an answer of these outputs.
void try_task(const edgeling_model* model, Span<const edgeling_value> outputs, const edgeling_options& options);

}  // namespace edgeling
