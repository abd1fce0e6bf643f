// Unicode's normal forms: NFD, NFKD, NFC and NFKC. The tables decide which.
#pragma once

#include "tasks/tokenizer/edits.h"
#include "tasks/tokenizer/lookups.h"
#include "tasks/tokenizer/ranked_positions.h"

namespace edgeling::tasks {

struct NormalForm {
  enum { kDecompositionIndices, kDecompositions, kClasses, kComposes, kSeconds, kCompositions };

  NormalForm() = default;
  explicit NormalForm(flat::Table table)
      : decomposition_indices(table.table(kDecompositionIndices)),
        decompositions(table.table(kDecompositions)),
        classes(table.table(kClasses)),
        composes(table.scalar<uint8_t>(kComposes)),
        seconds(table.table(kSeconds)),
        compositions(table.table(kCompositions)) {}

  RangeMap decomposition_indices;  // 0 for a character that stays, and for Hangul, which is computed.
  Strings decompositions;
  RangeMap classes;  // The order of combining marks. A starter, which no mark moves past, has 0.
  bool composes = false;
  RangeMap seconds;      // Numbers the characters that compose with an earlier one, from 1.
  PairMap compositions;  // From that number and the earlier character.
};

class FormNormalizer {
 public:
  explicit FormNormalizer(Memory& memory) : edits_(memory), marks_(memory), order_(memory) {}

  [[nodiscard]] bool normalize(const NormalForm& form, Piece piece, Pieces& result);

 private:
  bool decompose(const NormalForm& form, uint32_t code);
  bool sort_marks(const NormalForm& form, size_t start, size_t end);
  void compose(const NormalForm& form);

  List<Edit> edits_, marks_;
  RankedPositions order_;
};

}  // namespace edgeling::tasks
