// The part of the fuzz target that takes a language model.
#pragma once

#include "core/base.h"

namespace edgeling {

// If the model has a language model's record, generates a few tokens from each kind of prompt.
void try_generations(edgeling_model* model, const edgeling_options& options);

}  // namespace edgeling
