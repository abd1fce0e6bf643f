#include "tasks/tokenizer/subwords.h"

namespace edgeling::tasks {
namespace {

// Its id is kAbsent if no token starts there.
Subword longest_token(const Trie& vocabulary, uint32_t node, Piece word, uint32_t start) {
  Subword longest{kAbsent, start, start};
  for (uint32_t i = start; i < word.size && node != kAbsent; ++i) {
    node = vocabulary.after_character(node, word[i].code);
    if (const uint32_t id = vocabulary.value(node); id != kAbsent) longest = {id, start, i + 1};
  }
  return longest;
}

}  // namespace

bool cut_word_pieces(const SubwordModel& model, Piece word, List<Subword>& subwords) {
  const Subword unknown{model.unknown, 0, static_cast<uint32_t>(word.size)};
  if (word.size > model.longest_word) return subwords.push(unknown);
  const size_t earlier = subwords.size();
  for (uint32_t start = 0; start < word.size;) {
    const uint32_t node = start ? model.vocabulary.after_bytes(Trie::kRoot, model.prefix) : Trie::kRoot;
    const Subword subword = longest_token(model.vocabulary, node, word, start);
    if (subword.id == kAbsent) {
      subwords.shrink(earlier);
      return subwords.push(unknown);
    }
    if (!subwords.push(subword)) return false;
    start = subword.end;
  }
  return true;
}

}  // namespace edgeling::tasks
