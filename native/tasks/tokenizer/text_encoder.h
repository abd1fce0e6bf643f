// One text's tokens, before they are truncated and framed.
#pragma once

#include "tasks/tokenizer/tokenizer_tables.h"

namespace edgeling::tasks {

struct EncodedText {
  struct Token {
    uint32_t id;
    uint32_t start, end;                       // In characters.
    uint32_t leading_spaces, trailing_spaces;  // Counted only if offsets are trimmed.
  };

  explicit EncodedText(Memory& memory) : tokens(memory), byte_offsets(memory) {}

  List<Token> tokens;
  List<uint32_t> byte_offsets;  // Of each character, and of the text's end.
};

// The stages, in order: added tokens, the normalizer, added tokens that are normalized, the pre-tokenizer, the model.
class TextEncoder {
 public:
  static constexpr size_t kMostBytes = size_t{1} << 26;

  TextEncoder(const TokenizerTables& tables, StepRunner& steps, Memory& memory);

  // `name` is what an error calls the text.
  Status encode(Text text, const char* name, EncodedText& result, Message& message);

 private:
  // Where a token's spaces are counted.
  enum class Spelling { kVocabulary, kText, kOnlySpaces };
  using Stage = Status (TextEncoder::*)(Piece, Message&);

  Status read_characters(Text text, Message& message);
  Status encode_around(const AddedTokens& added, Piece text, Stage encode_plain, Message& message);
  Status encode_raw(Piece text, Message& message);
  Status encode_normalized(Piece text, Message& message);
  Status encode_word(Piece word, Message& message);
  Status run_steps(const List<Step>& steps, Piece text, const Pieces*& result, Message& message);
  bool add_token(uint32_t id, Piece characters, Spelling spelled);

  const TokenizerTables& tables_;
  StepRunner& steps_;
  Memory& memory_;
  SubwordCutter cutter_;
  List<Character> raw_, normalized_;
  List<Subword> subwords_;
  const char* name_ = "";
  EncodedText* result_ = nullptr;
};

}  // namespace edgeling::tasks
