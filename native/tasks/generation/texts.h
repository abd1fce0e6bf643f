// Searching in UTF-8.
#pragma once

#include "edgeling_tasks.h"
#include "tasks/list.h"
#include "tasks/tokenizer/utf8.h"

namespace edgeling::tasks {

constexpr size_t kNowhere = SIZE_MAX;

// What a decoder gives for bytes that are no character, or not yet one.
constexpr char kBrokenCharacter[] = "\xEF\xBF\xBD";

inline Text view_of(const List<char>& text) { return text.size() ? Text(text.data(), text.size()) : Text(); }

inline Text view_of(edgeling_string text) {
  if (!text.utf8) return {};
  return text.size ? Text(text.utf8, text.size) : Text(text.utf8);
}

inline Text text_from(Text text, size_t start) { return {text.data + start, text.size - start}; }

inline bool ends_with(Text text, Text end) {
  return text.size >= end.size && text_from(text, text.size - end.size) == end;
}

inline size_t find_first(Text text, Text part) {
  for (size_t at = 0; at + part.size <= text.size; ++at) {
    if (text_from(text, at).starts_with(part)) return at;
  }
  return kNowhere;
}

// What follows the last `part`, or the whole text if it has none.
inline Text after_last(Text text, Text part) {
  for (size_t end = text.size; end >= part.size && end; --end) {
    if (ends_with({text.data, end}, part)) return text_from(text, end);
  }
  return text;
}

inline Utf8Sequence character_at(Text text, size_t at) {
  return read_utf8({reinterpret_cast<const uint8_t*>(text.data), text.size}, at);
}

// The place of the first byte that is not valid UTF-8, or kNowhere.
inline size_t find_invalid_utf8(Text text) {
  for (size_t at = 0; at < text.size; at += character_at(text, at).size) {
    if (!character_at(text, at).valid) return at;
  }
  return kNowhere;
}

// As Python's str.isspace, which Jinja's `trim` goes by.
inline bool is_white_space(uint32_t code) {
  return (code >= 0x09 && code <= 0x0D) || (code >= 0x1C && code <= 0x20) || code == 0x85 || code == 0xA0 ||
         code == 0x1680 || (code >= 0x2000 && code <= 0x200A) || code == 0x2028 || code == 0x2029 || code == 0x202F ||
         code == 0x205F || code == 0x3000;
}

inline Text trim_start(Text text) {
  size_t at = 0;
  while (at < text.size && is_white_space(character_at(text, at).code)) at += character_at(text, at).size;
  return text_from(text, at);
}

inline Text trim_end(Text text) {
  size_t end = 0;
  for (size_t at = 0; at < text.size;) {
    const Utf8Sequence character = character_at(text, at);
    at += character.size;
    if (!is_white_space(character.code)) end = at;
  }
  return {text.data, end};
}

}  // namespace edgeling::tasks
