#include "tasks/tokenizer/byte_tokens.h"

namespace edgeling::tasks {
namespace {

constexpr int16_t kNoByte = -1;

// A byte that is printable in Latin-1 stands for itself. The 68 others take the code points from 256 on.
struct StandIns {
  static constexpr uint32_t kCodes = 256 + 68;

  constexpr StandIns() {
    uint16_t spare = 256;
    for (int16_t& byte : bytes) byte = kNoByte;
    for (uint16_t byte = 0; byte < 256; ++byte) {
      const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      codes[byte] = printable ? byte : spare++;
      bytes[codes[byte]] = static_cast<int16_t>(byte);
    }
  }

  int byte_of(uint32_t code) const { return code < kCodes ? bytes[code] : kNoByte; }

  uint16_t codes[256] = {};
  int16_t bytes[kCodes] = {};
};

constexpr StandIns kStandIns;

// A token with any other character, as an added one may be, stands for its own UTF-8.
bool append_bytes_of(Piece token, List<uint8_t>& bytes) {
  bool all_stand_ins = true;
  for (const Character& character : token) all_stand_ins &= kStandIns.byte_of(character.code) != kNoByte;
  for (const Character& character : token) {
    const Utf8Bytes own(character.code);
    const bool appended = all_stand_ins ? bytes.push(static_cast<uint8_t>(kStandIns.byte_of(character.code)))
                                        : bytes.append(own.begin(), own.size());
    if (!appended) return false;
  }
  return true;
}

int hexadecimal_digit(uint32_t code) {
  if (code >= '0' && code <= '9') return static_cast<int>(code - '0');
  const uint32_t lower_case = code | 0x20;
  return lower_case >= 'a' && lower_case <= 'f' ? static_cast<int>(lower_case - 'a') + 10 : kNoByte;
}

int fallback_byte(Piece token) {
  if (token.size != 6 || token[0].code != '<' || token[1].code != '0' || token[2].code != 'x' || token[5].code != '>') {
    return kNoByte;
  }
  const int high = hexadecimal_digit(token[3].code), low = hexadecimal_digit(token[4].code);
  return high == kNoByte || low == kNoByte ? kNoByte : high * 16 + low;
}

bool is_utf8(Bytes bytes) {
  for (size_t at = 0; at < bytes.size;) {
    const Utf8Sequence sequence = read_utf8(bytes, at);
    if (!sequence.valid) return false;
    at += sequence.size;
  }
  return true;
}

void flush_run(List<uint8_t>& bytes, Pieces& result) {
  const Bytes run{bytes.data(), bytes.size()};
  if (!is_utf8(run)) {
    for (size_t i = 0; i < run.size; ++i) {
      result.add(Character{kReplacementCharacter, 0, 0});
      result.end_piece();
    }
  } else if (run.size) {
    result.add_utf8(run);
    result.end_piece();
  }
  bytes.clear();
}

}  // namespace

void write_stand_ins(Piece piece, Pieces& result) {
  for (const Character& character : piece) {
    for (uint8_t byte : Utf8Bytes(character.code)) {
      result.add(Character{kStandIns.codes[byte], character.start, character.end});
    }
  }
}

bool read_stand_ins(const Pieces& tokens, List<uint8_t>& bytes, Pieces& result) {
  bytes.clear();
  for (size_t i = 0; i < tokens.count(); ++i) {
    if (!append_bytes_of(tokens[i], bytes)) return false;
  }
  result.add_utf8({bytes.data(), bytes.size()});
  result.end_piece();
  return true;
}

bool read_fallback_bytes(const Pieces& tokens, List<uint8_t>& bytes, Pieces& result) {
  bytes.clear();
  for (size_t i = 0; i < tokens.count(); ++i) {
    if (const int byte = fallback_byte(tokens[i]); byte != kNoByte) {
      if (!bytes.push(static_cast<uint8_t>(byte))) return false;
      continue;
    }
    flush_run(bytes, result);
    result.add(tokens[i]);
    result.end_piece();
  }
  flush_run(bytes, result);
  return true;
}

}  // namespace edgeling::tasks
