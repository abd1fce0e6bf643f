// What a file says about its language model: the named data `edgeling.language`. docs/format.md has the tables, and
// src/edgeling/format/language.py writes them.
#pragma once

#include "tasks/generation/vision_record.h"

namespace edgeling::tasks {

struct LanguageRecord {
  static constexpr size_t kChatFormCount = 3;  // One for each edgeling_thinking.

  // The bytes must outlive it.
  Status read(Bytes bytes, Message& message);

  // A text has at least this many tokens. 0 where nothing can be said.
  size_t fewest_tokens(Text text) const;

  size_t context = 0;
  size_t source_context = 0;  // Not 0 for an encoder-decoder model.
  flat::Vector<int64_t> stop_tokens, decoder_start;
  bool appends_only = false;
  bool has_native_tokenizer = false, has_python_tokenizer = false, has_chat_template = false;
  ChatForm chat_forms[kChatFormCount];
  Optional<edgeling_sampling> recommended;
  bool sees = false;
  VisionRecord vision;

 private:
  uint32_t longest_token_ = 0;
  flat::Vector<uint8_t> uncounted_bytes_;
};

}  // namespace edgeling::tasks
