#include "tasks/tokenizer/graphemes.h"

namespace edgeling::tasks {
namespace {

enum Property : uint32_t {
  kControl = 1 << 0,
  kAttaches = 1 << 1,  // To the character before it, as marks and joiners do.
  kPrepends = 1 << 2,
  kPictograph = 1 << 3,
  kExtendsPictograph = 1 << 4,
  kConsonant = 1 << 5,
  kLinksConsonants = 1 << 6,
  kExtendsConsonant = 1 << 7,
  kHangulLead = 1 << 8,
  kTakesVowel = 1 << 9,
  kTakesTrail = 1 << 10,
  kHangulSyllable = 1 << 11
};

constexpr uint32_t kZeroWidthJoiner = 0x200D;

bool continue_hangul(uint32_t before, uint32_t after) {
  if (after & (kHangulLead | kHangulSyllable)) return before & kHangulLead;
  if (after & kTakesVowel) return before & kTakesVowel;
  return after & before & kTakesTrail;
}

// Follows the two kinds of sequence that join across a mark: emoji, and the conjuncts of Indic scripts.
class Sequences {
 public:
  bool are_continued_by(uint32_t properties) const {
    return (joined_pictograph_ && (properties & kPictograph)) || (linked_consonant_ && (properties & kConsonant));
  }

  void add(uint32_t code, uint32_t properties) {
    joined_pictograph_ = pictograph_ && code == kZeroWidthJoiner;
    pictograph_ = (properties & kPictograph) || (pictograph_ && (properties & kExtendsPictograph));
    const bool extended = consonant_ && (properties & kExtendsConsonant);
    linked_consonant_ = extended && (linked_consonant_ || (properties & kLinksConsonants));
    consonant_ = extended || (properties & kConsonant);
  }

 private:
  bool pictograph_ = false, joined_pictograph_ = false, consonant_ = false, linked_consonant_ = false;
};

}  // namespace

size_t grapheme_end(const RangeMap& properties, Piece piece, size_t start) {
  size_t end = start + 1;
  if (end < piece.size && piece[start].code == '\r' && piece[end].code == '\n') return end + 1;
  Sequences sequences;
  for (uint32_t before = properties[piece[start].code]; end < piece.size; ++end) {
    sequences.add(piece[end - 1].code, before);
    const uint32_t after = properties[piece[end].code];
    const bool joined = (after & kAttaches) || (before & kPrepends) || continue_hangul(before, after) ||
                        sequences.are_continued_by(after);
    if (!joined || ((before | after) & kControl)) break;
    before = after;
  }
  return end;
}

}  // namespace edgeling::tasks
