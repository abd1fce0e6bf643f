#include "tasks/tokenizer/text_encoder.h"

namespace edgeling::tasks {
namespace {

// Counts the spaces at both ends of a token, which is given character by character.
struct SpaceCounter {
  void add(bool space) {
    trailing = space ? trailing + 1 : 0;
    if (trailing == ++characters) leading = characters;
  }

  uint32_t characters = 0, leading = 0, trailing = 0;
};

}  // namespace

TextEncoder::TextEncoder(const TokenizerTables& tables, StepRunner& steps, Memory& memory)
    : tables_(tables),
      steps_(steps),
      memory_(memory),
      cutter_(memory),
      raw_(memory),
      normalized_(memory),
      subwords_(memory) {}

Status TextEncoder::encode(Text text, const char* name, EncodedText& result, Message& message) {
  name_ = name;
  result_ = &result;
  result.tokens.clear();
  EL_TRY(read_characters(text, message));
  return encode_around(tables_.raw_tokens, {raw_.data(), raw_.size()}, &TextEncoder::encode_raw, message);
}

Status TextEncoder::read_characters(Text text, Message& message) {
  if (text.size > kMostBytes) {
    return message.set(EDGELING_ERROR_INPUT, "{} has {} bytes, and a tokenizer takes at most {}. Give it in parts.",
                       name_, text.size, kMostBytes);
  }
  List<uint32_t>& offsets = result_->byte_offsets;
  if (!raw_.resize(text.size) || !offsets.resize(text.size + 1)) return memory_.report(message);
  const Bytes bytes{reinterpret_cast<const uint8_t*>(text.data), text.size};
  uint32_t count = 0;
  for (uint32_t at = 0; at < bytes.size; ++count) {
    const Utf8Sequence sequence = read_utf8(bytes, at);
    if (!sequence.valid) {
      return message.set(EDGELING_ERROR_INPUT, "{} is not valid UTF-8 at byte {}. Convert it to UTF-8.", name_, at);
    }
    raw_[count] = {sequence.code, count, count + 1};
    offsets[count] = at;
    at += sequence.size;
  }
  offsets[count] = static_cast<uint32_t>(text.size);
  raw_.shrink(count);
  offsets.shrink(count + 1);
  return kOk;
}

Status TextEncoder::encode_around(const AddedTokens& added, Piece text, Stage encode_plain, Message& message) {
  for (AddedTokenFinder finder(added, text); !finder.finished();) {
    const AddedTokenFinder::Stretch stretch = finder.next();
    if (stretch.plain.size) EL_TRY((this->*encode_plain)(stretch.plain, message));
    const Spelling spelled = stretch.within_last ? Spelling::kOnlySpaces : Spelling::kText;
    if (stretch.token.size && !add_token(stretch.id, stretch.token, spelled)) return memory_.report(message);
  }
  return kOk;
}

Status TextEncoder::encode_raw(Piece text, Message& message) {
  if (tables_.normalizer.size()) {
    const Pieces* pieces;
    EL_TRY(run_steps(tables_.normalizer, text, pieces, message));
    // It is copied, since the pre-tokenizer's steps use the same memory.
    normalized_.clear();
    if (!normalized_.append(pieces->whole().data, pieces->whole().size)) return memory_.report(message);
    text = {normalized_.data(), normalized_.size()};
  }
  return encode_around(tables_.normalized_tokens, text, &TextEncoder::encode_normalized, message);
}

Status TextEncoder::encode_normalized(Piece text, Message& message) {
  const Pieces* words;
  EL_TRY(run_steps(tables_.pre_tokenizer, text, words, message));
  for (size_t i = 0; i < words->count(); ++i) EL_TRY(encode_word((*words)[i], message));
  return kOk;
}

Status TextEncoder::encode_word(Piece word, Message& message) {
  const SubwordModel& model = tables_.model;
  subwords_.clear();
  if (!cutter_.cut(model, word, subwords_)) return memory_.report(message);
  for (const Subword& subword : subwords_) {
    const Piece characters = part(word, subword.start, subword.end);
    if (subword.id == kAbsent) {
      return message.set(EDGELING_ERROR_INPUT,
                         "the tokenizer has no token for what {} has at byte {}, and no unknown token. Leave that out, "
                         "or export a tokenizer that has one.",
                         name_, result_->byte_offsets[characters[0].start]);
    }
    const bool as_in_text = model.kind == SubwordModel::Kind::kUnigram && subword.id == model.unknown;
    if (!add_token(subword.id, characters, as_in_text ? Spelling::kText : Spelling::kVocabulary))
      return memory_.report(message);
  }
  return kOk;
}

Status TextEncoder::run_steps(const List<Step>& steps, Piece text, const Pieces*& result, Message& message) {
  Pieces& input = steps_.input(false);
  input.add(text);
  input.end_piece();
  return steps_.run(steps, result, message);
}

bool TextEncoder::add_token(uint32_t id, Piece characters, Spelling spelled) {
  SpaceCounter spaces;
  if (spelled == Spelling::kOnlySpaces) {
    spaces.leading = spaces.trailing = static_cast<uint32_t>(characters.size);
  } else if (tables_.trims_offsets && spelled == Spelling::kText) {
    for (const Character& character : characters) spaces.add(tables_.trimmed_characters[character.code]);
  } else if (tables_.trims_offsets) {
    const Bytes spelling = tables_.spellings[id];
    for (size_t at = 0; at < spelling.size;) {
      const Utf8Sequence sequence = read_utf8(spelling, at);
      spaces.add(tables_.trimmed_characters[sequence.code]);
      at += sequence.size;
    }
  }
  const uint32_t start = characters[0].start, end = characters[characters.size - 1].end;
  return result_->tokens.push({id, start, end, spaces.leading, spaces.trailing});
}

}  // namespace edgeling::tasks
