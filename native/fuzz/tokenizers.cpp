#include "fuzz/tokenizers.h"

#include <stdlib.h>

#include "tasks/tokenizer/tokenizer.h"

namespace edgeling {
namespace {

using namespace tasks;

constexpr uint64_t kMemoryLimit = 1 << 20;
constexpr size_t kTailBytes = 48;
constexpr int32_t kIdsToDecode = 400;

constexpr const char* kTexts[] = {
    "",
    "The ferry isn't LATE:  1234 km!\r\n\t<s> x [MASK]  a<mask>b </s>\n",
    " e\u0301\u0323 \u1e69 \ufb01 \uac01\u1100\u1161\u11a8 \u6e21\u8f6e \u0915\u094d\u0958\u0301 \u0600a\x01",
    "\U0001f469\u200d\u2122\u0301 \u0130\u00df\u00a0\u2581 \U0010ffff ",
};

// Every refusal has its reason.
bool succeeded(Status status, const edgeling_error& error) {
  if (status != kOk && !error.message[0]) abort();
  return status == kOk;
}

class Trial {
 public:
  explicit Trial(Memory& memory) : tokenizer_(memory), tokens_(memory), ids_(memory), text_(memory) {}

  bool open(Bytes tables) {
    Message message(&error_);
    return succeeded(tokenizer_.open(tables, message), error_);
  }

  // Whatever the tables hold, a caller may cut its text at a token's offsets.
  void encode_and_decode(const EncodeRequest& request) {
    Message message(&error_);
    if (!succeeded(tokenizer_.encode(request, tokens_, message), error_)) return;
    ids_.clear();
    for (const Token& token : tokens_) {
      if (token.start > token.end || token.end > max(request.text.size, request.pair->size)) abort();
      if (!ids_.push(token.id)) return;
    }
    decode(request.add_special_tokens);
  }

  void decode_first_ids() {
    if (!ids_.resize(kIdsToDecode)) return;
    for (int32_t id = 0; id < kIdsToDecode; ++id) ids_[id] = id;
    decode(false);
  }

 private:
  // The text is always valid UTF-8.
  void decode(bool skip_special_tokens) {
    Message message(&error_);
    if (!succeeded(tokenizer_.decode({ids_.data(), ids_.size()}, skip_special_tokens, text_, message), error_)) return;
    const Bytes bytes{reinterpret_cast<const uint8_t*>(text_.data()), text_.size()};
    for (size_t at = 0; at < bytes.size; at += read_utf8(bytes, at).size) {
      if (!read_utf8(bytes, at).valid) abort();
    }
  }

  Tokenizer tokenizer_;
  List<Token> tokens_;
  List<int32_t> ids_;
  List<char> text_;
  edgeling_error error_;
};

}  // namespace

void try_tokenizer(Bytes tables, const edgeling_allocator& allocator) {
  Memory memory(allocator, kMemoryLimit);
  Trial trial(memory);
  if (!trial.open(tables)) return;
  for (const char* text : kTexts) trial.encode_and_decode({text, {}, true, 0});
  trial.encode_and_decode({kTexts[1], {kTexts[2], true}, true, 9});
  const size_t tail = min(tables.size, kTailBytes);
  trial.encode_and_decode({{reinterpret_cast<const char*>(tables.end() - tail), tail}, {"", true}, false, 0});
  trial.decode_first_ids();
}

}  // namespace edgeling
