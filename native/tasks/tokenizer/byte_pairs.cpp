#include "tasks/tokenizer/subwords.h"

namespace edgeling::tasks {
namespace {

// Finds the characters of a word that hold some bytes, which are asked for in ascending order.
class CharacterCursor {
 public:
  explicit CharacterCursor(Piece word) : word_(word), end_(Utf8Bytes(word[0].code).size()) {}

  uint32_t holder_of(uint32_t byte) {
    while (end_ <= byte && index_ + 1 < word_.size) end_ += Utf8Bytes(word_[++index_].code).size();
    return index_;
  }

 private:
  Piece word_;
  uint32_t index_ = 0, end_;
};

uint32_t id_of_character(const SubwordModel& model, Piece word, size_t i) {
  const Trie& vocabulary = model.vocabulary;
  uint32_t node = i > 0 ? vocabulary.after_bytes(Trie::kRoot, model.prefix) : Trie::kRoot;
  node = vocabulary.after_character(node, word[i].code);
  return vocabulary.value(i + 1 == word.size ? vocabulary.after_bytes(node, model.suffix) : node);
}

}  // namespace

bool BytePairMerger::cut(const SubwordModel& model, Piece word, List<Subword>& subwords) {
  if (!spell(model, word) || !merge(model)) return false;
  // As in `tokenizers`, a token's place follows from the lengths of those before it, even if a character was dropped.
  CharacterCursor cursor(word);
  uint32_t byte = 0;
  for (const Symbol& symbol : symbols_) {
    if (!symbol.bytes) continue;
    const uint32_t first = cursor.holder_of(byte), last = cursor.holder_of(byte + symbol.bytes - 1);
    if (!subwords.push({symbol.id, first, last + 1})) return false;
    byte += symbol.bytes;
  }
  return true;
}

// A character outside the vocabulary becomes its bytes, or else the unknown token, or else nothing. The unknown token
// waits for the next character that is in the vocabulary, so in `tokenizers` too it comes after any such bytes.
bool BytePairMerger::spell(const SubwordModel& model, Piece word) {
  symbols_.clear();
  uint32_t unknown_bytes = 0;
  const auto flush_unknown = [&] {
    const uint32_t bytes = unknown_bytes;
    unknown_bytes = 0;
    return !bytes || add_symbol(model.unknown, bytes);
  };
  for (size_t i = 0; i < word.size; ++i) {
    const Utf8Bytes bytes(word[i].code);
    if (const uint32_t id = id_of_character(model, word, i); id != kAbsent) {
      if (!flush_unknown() || !add_symbol(id, bytes.size())) return false;
    } else if (model.can_fall_back(part(word, i, i + 1))) {
      for (uint8_t byte : bytes) {
        if (!add_symbol(model.fallback(byte), 1)) return false;
      }
    } else if (!model.drops_unknown) {
      if (!model.fuses_unknown && !flush_unknown()) return false;
      unknown_bytes += bytes.size();
    }
  }
  return flush_unknown();
}

bool BytePairMerger::add_symbol(uint32_t id, uint32_t bytes) {
  const uint32_t position = static_cast<uint32_t>(symbols_.size());
  return symbols_.push({id, bytes, position - 1, position + 1, kAbsent});
}

// Queues the merge of this symbol with the next, if both exist and have one.
bool BytePairMerger::rank_pair(const SubwordModel& model, uint32_t position) {
  if (position >= symbols_.size()) return true;
  Symbol& left = symbols_[position];
  left.rank = left.next < symbols_.size() ? model.merge_ranks.find(left.id, symbols_[left.next].id) : kAbsent;
  return left.rank == kAbsent || queue_.push(left.rank, position);
}

bool BytePairMerger::merge(const SubwordModel& model) {
  queue_.clear();
  for (uint32_t position = 0; position < symbols_.size(); ++position) {
    if (!rank_pair(model, position)) return false;
  }
  while (!queue_.empty()) {
    const auto [rank, position] = queue_.pop();
    Symbol& left = symbols_[position];
    if (left.rank != rank) continue;  // One of the two has been merged with another since.
    Symbol& right = symbols_[left.next];
    left.id = model.merged_ids[rank];
    left.bytes += right.bytes;
    left.next = right.next;
    right.bytes = 0;
    right.rank = kAbsent;
    if (left.next < symbols_.size()) symbols_[left.next].previous = position;
    if (!rank_pair(model, left.previous) || !rank_pair(model, position)) return false;
  }
  return true;
}

}  // namespace edgeling::tasks
