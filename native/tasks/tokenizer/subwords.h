// The models that cut one word into tokens.
#pragma once

#include "tasks/tokenizer/lookups.h"
#include "tasks/tokenizer/pieces.h"
#include "tasks/tokenizer/ranked_positions.h"

namespace edgeling::tasks {

// tokenizing/records.py describes the fields.
struct SubwordModel {
  enum class Kind : uint8_t { kWordLevel, kWordPiece, kBytePairs, kUnigram };

  SubwordModel() = default;
  explicit SubwordModel(flat::Table table);

  // The id of exactly this text, or kAbsent.
  uint32_t find(Piece text) const;

  // The token that spells a byte, or kAbsent.
  uint32_t fallback(uint8_t byte) const { return fallback_ids[byte] - 1; }
  bool can_fall_back(Piece text) const;

  Kind kind = Kind::kWordLevel;
  Trie vocabulary;
  uint32_t unknown = kAbsent;
  Numbers fallback_ids;
  Bytes prefix, suffix;
  uint32_t longest_word = 0;
  PairMap merge_ranks;
  Numbers merged_ids;
  bool fuses_unknown = false, drops_unknown = false, prefers_whole_words = false;
  Bytes scores;
  double unknown_score = 0;
};

struct Subword {
  uint32_t id;          // kAbsent where the model needs an unknown token and has none.
  uint32_t start, end;  // Characters of the word; at least one.
};

// Each of these appends the subwords of a word that is not empty, and returns false if memory was refused.

// Takes the longest token again and again. If none fits somewhere, the whole word is unknown.
[[nodiscard]] bool cut_word_pieces(const SubwordModel& model, Piece word, List<Subword>& subwords);

// Starts from characters, and merges the neighbours of the lowest rank until no pair has one.
class BytePairMerger {
 public:
  explicit BytePairMerger(Memory& memory) : symbols_(memory), queue_(memory) {}
  [[nodiscard]] bool cut(const SubwordModel& model, Piece word, List<Subword>& subwords);

 private:
  struct Symbol {
    uint32_t id;
    uint32_t bytes;           // 0 once it is merged into the one before.
    uint32_t previous, next;  // Out of range at the word's ends.
    uint32_t rank;            // Of its merge with the next, or kAbsent.
  };

  bool spell(const SubwordModel& model, Piece word);
  bool add_symbol(uint32_t id, uint32_t bytes);
  bool rank_pair(const SubwordModel& model, uint32_t position);
  bool merge(const SubwordModel& model);

  List<Symbol> symbols_;
  RankedPositions queue_;
};

// Finds the tokens whose scores have the highest sum, by Viterbi's algorithm.
class UnigramSearch {
 public:
  explicit UnigramSearch(Memory& memory) : paths_(memory), best_(memory) {}
  [[nodiscard]] bool cut(const SubwordModel& model, Piece word, List<Subword>& subwords);

 private:
  // The best way to reach a position: its score, and its last token.
  struct Path {
    double score;
    uint32_t id, start;
  };

  bool offer(uint32_t start, uint32_t end, uint32_t id, double score);

  List<Path> paths_;
  List<Subword> best_;
};

class SubwordCutter {
 public:
  explicit SubwordCutter(Memory& memory) : merger_(memory), search_(memory) {}
  [[nodiscard]] bool cut(const SubwordModel& model, Piece word, List<Subword>& subwords);

 private:
  BytePairMerger merger_;
  UnigramSearch search_;
};

}  // namespace edgeling::tasks
