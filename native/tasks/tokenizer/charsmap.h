// SentencePiece's precompiled character map, applied as `tokenizers` applies it.
#pragma once

#include "tasks/tokenizer/edits.h"
#include "tasks/tokenizer/lookups.h"

namespace edgeling::tasks {

class Charsmap {
 public:
  Charsmap() = default;
  explicit Charsmap(flat::Table table)
      : units_(table.table(kUnits)), texts_(bytes_field(table, kTexts)), graphemes_(table.table(kGraphemes)) {}

  [[nodiscard]] bool normalize(Piece piece, List<Edit>& edits, Pieces& result) const;

 private:
  enum { kUnits, kTexts, kGraphemes };

  uint32_t find_replacement(Piece characters) const;
  bool replace(size_t old_count, uint32_t replacement, List<Edit>& edits) const;

  Numbers units_;  // A double-array trie, from UTF-8 to a place in the texts.
  Bytes texts_;    // Each ends in a zero byte.
  RangeMap graphemes_;
};

}  // namespace edgeling::tasks
