#include "tasks/tokenizer/added_tokens.h"

namespace edgeling::tasks {
namespace {

// The low bits of a value in the trie. The others are the id.
enum Flag : uint32_t { kSingleWord = 1, kTakesSpaceBefore = 2, kTakesSpaceAfter = 4, kLeftAsText = 8 };
constexpr uint32_t kFlagBits = 4;

enum Class : uint32_t { kSpace = 1, kWord = 2 };

}  // namespace

AddedTokenFinder::Stretch AddedTokenFinder::next() {
  while (searched_ < text_.size && !tokens_.trie.empty()) {
    size_t start = searched_;
    const uint32_t value = take_longest();
    size_t end = searched_;
    if (value == kAbsent || (value & kLeftAsText)) continue;
    if ((value & kSingleWord) && (has_class(start - 1, kWord) || has_class(end, kWord))) continue;
    if (value & kTakesSpaceBefore) {
      start = max(start, given_);
      while (start > given_ && has_class(start - 1, kSpace)) --start;
    }
    if (value & kTakesSpaceAfter) end = end_of_spaces(end);
    if (start >= end) continue;  // It is white space that the last token took.
    const Piece plain = part(text_, min(given_, start), start);
    const bool within_last = end <= given_;
    given_ = end;
    return {plain, part(text_, start, end), value >> kFlagBits, within_last};
  }
  finished_ = true;
  return {part(text_, given_, text_.size), {}, kAbsent, false};
}

// Moves the search past the token that starts here, or else past one character.
uint32_t AddedTokenFinder::take_longest() {
  uint32_t node = Trie::kRoot, longest = kAbsent;
  for (size_t i = searched_++; i < text_.size && node != kAbsent; ++i) {
    node = tokens_.trie.after_character(node, text_[i].code);
    if (const uint32_t value = tokens_.trie.value(node); value != kAbsent) {
      longest = value;
      searched_ = i + 1;
    }
  }
  return longest;
}

// False outside the text, on either side.
bool AddedTokenFinder::has_class(size_t position, uint32_t wanted) const {
  return position < text_.size && (tokens_.classes[text_[position].code] & wanted);
}

size_t AddedTokenFinder::end_of_spaces(size_t position) {
  spaces_end_ = max(spaces_end_, position);
  while (has_class(spaces_end_, kSpace)) ++spaces_end_;
  return spaces_end_;
}

}  // namespace edgeling::tasks
