#include "tasks/tokenizer/tokenizer.h"

namespace edgeling::tasks {
namespace {

// The longer text loses tokens first. If both must, they share the room, and the longer or second gets the odd token.
void truncate(size_t room, size_t& first, size_t& second) {
  if (first + second <= room) return;
  size_t& shorter = first > second ? second : first;
  size_t& longer = first > second ? first : second;
  shorter = min(shorter, room / 2);
  longer = room - shorter;
}

// Leaves a token's spaces out of its offsets. One space that starts the text may have been added, and is then kept.
void trim_offsets(EncodedText::Token& token, bool first, bool keeps_prefix_space) {
  const bool is_prefix_space = keeps_prefix_space && (first || token.start == 0) && token.leading_spaces == 1;
  if (!is_prefix_space) token.start = min(token.start + token.leading_spaces, token.end);
  if (token.end >= token.trailing_spaces) token.end = max(token.end - token.trailing_spaces, token.start);
}

}  // namespace

Tokenizer::Tokenizer(Memory& memory)
    : memory_(memory),
      tables_(memory),
      steps_(memory),
      encoder_(tables_, steps_, memory),
      first_(memory),
      second_(memory) {}

Status Tokenizer::open(Bytes tables, Message& message) { return tables_.open(tables, memory_, message); }

Status Tokenizer::encode(const EncodeRequest& request, List<Token>& tokens, Message& message) {
  tokens.clear();
  second_.tokens.clear();
  EL_TRY(encoder_.encode(request.text, "the text", first_, message));
  if (request.pair) EL_TRY(encoder_.encode(*request.pair, "the second text", second_, message));

  const Frame& frame = tables_.frames[request.pair.present][request.add_special_tokens];
  size_t first_count = first_.tokens.size(), second_count = second_.tokens.size();
  if (request.most_tokens) {
    const size_t framing = frame.framing_count();
    if (framing > request.most_tokens) {
      return message.set(EDGELING_ERROR_INPUT, "the tokenizer adds {} special tokens, and only {} fit. Allow more.",
                         framing, request.most_tokens);
    }
    truncate(request.most_tokens - framing, first_count, second_count);
  }

  for (size_t i = 0; i < frame.parts.size(); ++i) {
    const uint32_t part = frame.parts[i];
    const uint8_t type = static_cast<uint8_t>(frame.types[i]);
    bool appended;
    if (part == Frame::kFirstText) {
      appended = append_text(first_, first_count, type, tokens);
    } else if (part == Frame::kSecondText) {
      appended = append_text(second_, second_count, type, tokens);
    } else {
      appended = tokens.push({static_cast<int32_t>(part - Frame::kFirstId), 0, 0, type, true});
    }
    if (!appended) return memory_.report(message);
  }
  return kOk;
}

bool Tokenizer::append_text(const EncodedText& text, size_t count, uint8_t type, List<Token>& tokens) const {
  const size_t skipped = tables_.truncates_left ? text.tokens.size() - count : 0;
  for (size_t i = 0; i < count; ++i) {
    EncodedText::Token token = text.tokens[skipped + i];
    if (tables_.trims_offsets) trim_offsets(token, i == 0, tables_.keeps_prefix_space);
    const uint32_t start = text.byte_offsets[token.start], end = text.byte_offsets[token.end];
    if (!tokens.push({static_cast<int32_t>(token.id), start, end, type, false})) return false;
  }
  return true;
}

Status Tokenizer::decode(Span<const int32_t> ids, bool skip_special_tokens, List<char>& text, Message& message) {
  text.clear();
  Pieces& spellings = steps_.input(true);
  for (size_t i = 0; i < ids.size; ++i) {
    if (ids[i] < 0) {
      return message.set(EDGELING_ERROR_INPUT, "id {} is {}, and no token's id is negative. Leave it out.", i, ids[i]);
    }
    const uint32_t id = static_cast<uint32_t>(ids[i]), kind = tables_.token_kinds[id];
    if (kind == TokenizerTables::kMissing || (kind == TokenizerTables::kSpecial && skip_special_tokens)) continue;
    spellings.add_utf8(tables_.spellings[id]);
    spellings.end_piece();
  }
  const Pieces* decoded;
  EL_TRY(steps_.run(tables_.decoder, decoded, message));
  for (const Character& character : decoded->whole()) {
    for (uint8_t byte : Utf8Bytes(character.code)) {
      if (!text.push(static_cast<char>(byte))) return memory_.report(message);
    }
  }
  return kOk;
}

}  // namespace edgeling::tasks
