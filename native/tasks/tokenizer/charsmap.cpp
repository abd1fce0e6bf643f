#include "tasks/tokenizer/charsmap.h"

#include "tasks/tokenizer/graphemes.h"

namespace edgeling::tasks {
namespace {

// A grapheme of up to this many bytes is looked up whole, and a longer one character by character.
constexpr size_t kLongestWholeGrapheme = 5;

// The fields of a unit. A child's index is its parent's, exclusive-or the parent's offset, exclusive-or its label.
uint32_t label_of(uint32_t unit) { return unit & 0x800000FF; }
bool has_value(uint32_t unit) { return unit & 0x100; }
uint32_t offset_of(uint32_t unit) { return unit >> 10 << (unit & 0x200 ? 8 : 0); }
uint32_t value_of(uint32_t unit) { return unit & 0x7FFFFFFF; }

size_t utf8_size(Piece characters) {
  size_t size = 0;
  for (const Character& character : characters) size += Utf8Bytes(character.code).size();
  return size;
}

}  // namespace

bool Charsmap::normalize(Piece piece, List<Edit>& edits, Pieces& result) const {
  edits.clear();
  for (size_t start = 0; start < piece.size;) {
    const Piece grapheme = part(piece, start, grapheme_end(graphemes_, piece, start));
    start += grapheme.size;
    const bool whole = grapheme.size > 1 && utf8_size(grapheme) <= kLongestWholeGrapheme;
    if (const uint32_t replacement = whole ? find_replacement(grapheme) : kAbsent; replacement != kAbsent) {
      if (!replace(grapheme.size, replacement, edits)) return false;
      continue;
    }
    for (const Character& character : grapheme) {
      const uint32_t replacement = find_replacement({&character, 1});
      if (!(replacement == kAbsent ? edits.push({character.code, 0}) : replace(1, replacement, edits))) return false;
    }
  }
  apply_edits(piece, edits, result);
  return true;
}

// That of the shortest key which the characters begin with, or kAbsent. It replaces all of them.
uint32_t Charsmap::find_replacement(Piece characters) const {
  uint32_t index = offset_of(units_[0]);
  for (const Character& character : characters) {
    for (uint8_t byte : Utf8Bytes(character.code)) {
      index ^= byte;
      const uint32_t unit = units_[index];
      if (byte == 0 || label_of(unit) != byte) return kAbsent;
      index ^= offset_of(unit);
      if (has_value(unit)) return value_of(units_[index]);
    }
  }
  return kAbsent;
}

bool Charsmap::replace(size_t old_count, uint32_t replacement, List<Edit>& edits) const {
  size_t new_count = 0;
  for (size_t at = replacement; at < texts_.size && texts_[at]; ++new_count) {
    const Utf8Sequence sequence = read_utf8(texts_, at);
    if (!edits.push({sequence.code, new_count < old_count ? 0 : 1})) return false;
    at += sequence.size;
  }
  // At the very start no edit can record what was dropped, so the offsets after it lag, as those of `tokenizers` do.
  if (new_count < old_count && edits.size()) edits.last().growth -= static_cast<int32_t>(old_count - new_count);
  return true;
}

}  // namespace edgeling::tasks
