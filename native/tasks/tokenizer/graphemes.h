// Where one character, as a reader sees it, ends: the extended grapheme clusters of Unicode's annex 29.
#pragma once

#include "tasks/tokenizer/lookups.h"
#include "tasks/tokenizer/pieces.h"

namespace edgeling::tasks {

// The end of the cluster that starts at `start`. tokenizing/graphemes.py finds the properties.
//
// The two halves of a flag are left apart. A character map could not tell, as it treats long clusters by character.
size_t grapheme_end(const RangeMap& properties, Piece piece, size_t start);

}  // namespace edgeling::tasks
