// Between UTF-8 and code points.
#pragma once

#include "core/base.h"

namespace edgeling::tasks {

constexpr uint32_t kReplacementCharacter = 0xFFFD;

struct Utf8Sequence {
  uint32_t code;  // kReplacementCharacter if it is not valid.
  uint32_t size;  // If it is not valid, the bytes that could have begun a character, or else 1.
  bool valid;
};

// The character at `at`, which lies inside the bytes.
inline Utf8Sequence read_utf8(Bytes bytes, size_t at) {
  const uint32_t lead = bytes[at];
  if (lead < 0x80) return {lead, 1, true};
  if (lead < 0xC2 || lead > 0xF4) return {kReplacementCharacter, 1, false};
  const uint32_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF.
  uint32_t lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint32_t highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  uint32_t code = lead & (0x7Fu >> size);
  for (uint32_t i = 1; i < size; ++i) {
    const uint32_t byte = at + i < bytes.size ? bytes[at + i] : 0;
    if (byte < lowest || byte > highest) return {kReplacementCharacter, i, false};
    code = code << 6 | (byte & 0x3F);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {code, size, true};
}

// The bytes of one character. A number that is no character becomes kReplacementCharacter.
class Utf8Bytes {
 public:
  explicit Utf8Bytes(uint32_t code) {
    if (code < 0x80) {
      bytes_[0] = static_cast<uint8_t>(code);
      return;
    }
    if (code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) code = kReplacementCharacter;
    size_ = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (uint32_t i = size_ - 1; i > 0; --i, code >>= 6) bytes_[i] = static_cast<uint8_t>(0x80 | (code & 0x3F));
    bytes_[0] = static_cast<uint8_t>(0xFF00u >> size_ | code);
  }

  uint32_t size() const { return size_; }
  const uint8_t* begin() const { return bytes_; }
  const uint8_t* end() const { return bytes_ + size_; }

 private:
  uint8_t bytes_[4] = {};
  uint32_t size_ = 1;
};

}  // namespace edgeling::tasks
