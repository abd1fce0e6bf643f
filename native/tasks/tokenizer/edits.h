// How `tokenizers` traces a normalized text back to the original, where characters merge, split or move.
#pragma once

#include "tasks/tokenizer/pieces.h"

namespace edgeling::tasks {

// One character of the new text. With a growth of 1 it is inserted, and with 0 it replaces the next old character.
// With -n it replaces that, and the n after it are dropped.
struct Edit {
  uint32_t code;
  int32_t growth;
};

// An inserted character comes from where the last old one did.
inline void apply_edits(Piece old, const List<Edit>& edits, Pieces& result) {
  uint64_t consumed = 0;
  for (const Edit& edit : edits) {
    const bool inserted = edit.growth > 0;
    const uint64_t source = inserted && consumed ? consumed - 1 : consumed;
    const Character& origin = old[static_cast<size_t>(min<uint64_t>(source, old.size - 1))];
    result.add(Character{edit.code, origin.start, origin.end});
    if (!inserted) consumed += static_cast<uint64_t>(1 - int64_t{edit.growth});
  }
}

}  // namespace edgeling::tasks
