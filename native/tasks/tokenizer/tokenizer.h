// Text to tokens and back, with the answers of the `tokenizers` library, from tables that are used in place.
#pragma once

#include "tasks/tokenizer/text_encoder.h"

namespace edgeling::tasks {

struct Token {
  int32_t id;
  uint32_t start, end;  // Bytes in its own text, on character boundaries. Both are 0 for framing.
  uint8_t type;
  bool framing;  // Added around the text, as [CLS] is.
};

struct EncodeRequest {
  Text text;
  Optional<Text> pair;
  bool add_special_tokens = true;
  size_t most_tokens = 0;  // With the framing. The longer text is cut first. 0 cuts nothing.
};

// It keeps its working memory from call to call. `encode` and `decode` replace what their list held.
class Tokenizer {
 public:
  explicit Tokenizer(Memory& memory);

  // The tables must outlive it.
  Status open(Bytes tables, Message& message);

  Status encode(const EncodeRequest& request, List<Token>& tokens, Message& message);

  // The text is valid UTF-8, with no zero byte after it. An id that has no token is skipped, since models often have
  // more outputs than their tokenizers have tokens.
  Status decode(Span<const int32_t> ids, bool skip_special_tokens, List<char>& text, Message& message);

 private:
  bool append_text(const EncodedText& text, size_t count, uint8_t type, List<Token>& tokens) const;

  Memory& memory_;
  TokenizerTables tables_;
  StepRunner steps_;
  TextEncoder encoder_;
  EncodedText first_, second_;
};

}  // namespace edgeling::tasks
