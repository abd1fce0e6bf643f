// The root of a tokenizer's tables. tokenizing/records.py describes the fields.
#pragma once

#include "tasks/tokenizer/added_tokens.h"
#include "tasks/tokenizer/steps.h"
#include "tasks/tokenizer/subwords.h"

namespace edgeling::tasks {

// What is put around one text or two: a list of parts, each with a type id.
struct Frame {
  // A part from kFirstId on is a token's id plus that.
  enum Part : uint32_t { kFirstText, kSecondText, kFirstId };

  size_t framing_count() const;

  Numbers parts, types;
};

struct TokenizerTables {
  enum TokenKind : uint32_t { kMissing, kOrdinary, kSpecial };

  static bool recognizes(Bytes bytes);

  explicit TokenizerTables(Memory& memory) : normalizer(memory), pre_tokenizer(memory), decoder(memory) {}

  // Finds where each table lies. The time does not depend on their sizes.
  Status open(Bytes bytes, Memory& memory, Message& message);

  AddedTokens raw_tokens, normalized_tokens;
  List<Step> normalizer, pre_tokenizer, decoder;
  SubwordModel model;
  Frame frames[2][2];  // By whether there is a pair, and by whether special tokens are added.
  bool truncates_left = false;
  bool trims_offsets = false, keeps_prefix_space = false;
  RangeMap trimmed_characters;
  Strings spellings;
  RangeMap token_kinds;
};

}  // namespace edgeling::tasks
