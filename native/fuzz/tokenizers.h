// The part of the fuzz target that takes a tokenizer's tables.
#pragma once

#include "core/base.h"

namespace edgeling {

// Opens the tables, and encodes and decodes with them. Their last bytes also serve as a text.
void try_tokenizer(Bytes tables, const edgeling_allocator& allocator);

}  // namespace edgeling
