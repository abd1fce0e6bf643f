#include "tasks/tokenizer/subwords.h"

namespace edgeling::tasks {
namespace {

enum Field {
  kKind,
  kVocabulary,
  kUnknown,
  kFallbackIds,
  kPrefix,
  kSuffix,
  kLongestWord,
  kMergeRanks,
  kMergedIds,
  kFusesUnknown,
  kPrefersWholeWords,
  kScores,
  kUnknownScore,
  kDropsUnknown
};

}  // namespace

SubwordModel::SubwordModel(flat::Table table)
    : kind(table.scalar<Kind>(kKind)),
      vocabulary(table.table(kVocabulary)),
      unknown(table.scalar<uint32_t>(kUnknown)),
      fallback_ids(table.table(kFallbackIds)),
      prefix(bytes_field(table, kPrefix)),
      suffix(bytes_field(table, kSuffix)),
      longest_word(table.scalar<uint32_t>(kLongestWord)),
      merge_ranks(table.table(kMergeRanks)),
      merged_ids(table.table(kMergedIds)),
      fuses_unknown(table.scalar<uint8_t>(kFusesUnknown)),
      drops_unknown(table.scalar<uint8_t>(kDropsUnknown)),
      prefers_whole_words(table.scalar<uint8_t>(kPrefersWholeWords)),
      scores(bytes_field(table, kScores)),
      unknown_score(table.scalar<double>(kUnknownScore)) {}

uint32_t SubwordModel::find(Piece text) const {
  uint32_t node = Trie::kRoot;
  for (size_t i = 0; i < text.size && node != kAbsent; ++i) node = vocabulary.after_character(node, text[i].code);
  return vocabulary.value(node);
}

bool SubwordModel::can_fall_back(Piece text) const {
  for (const Character& character : text) {
    for (uint8_t byte : Utf8Bytes(character.code)) {
      if (fallback(byte) == kAbsent) return false;
    }
  }
  return true;
}

bool SubwordCutter::cut(const SubwordModel& model, Piece word, List<Subword>& subwords) {
  const uint32_t length = static_cast<uint32_t>(word.size);
  if (const uint32_t id = model.prefers_whole_words ? model.find(word) : kAbsent; id != kAbsent) {
    return subwords.push({id, 0, length});
  }
  switch (model.kind) {
    case SubwordModel::Kind::kWordPiece: return cut_word_pieces(model, word, subwords);
    case SubwordModel::Kind::kBytePairs: return merger_.cut(model, word, subwords);
    case SubwordModel::Kind::kUnigram: return search_.cut(model, word, subwords);
    default: return subwords.push({model.unknown, 0, length});
  }
}

}  // namespace edgeling::tasks
