// The two ways in which a vocabulary spells single bytes.
#pragma once

#include "tasks/tokenizer/pieces.h"

namespace edgeling::tasks {

// A byte-level vocabulary has a printable character for each byte: its stand-in. That of a space is U+0120.
void write_stand_ins(Piece piece, Pieces& result);

// Makes one piece of all. Bytes that are no UTF-8 become U+FFFD.
[[nodiscard]] bool read_stand_ins(const Pieces& tokens, List<uint8_t>& bytes, Pieces& result);

// Other vocabularies fall back on tokens such as <0x0A>. A run of those becomes one piece, or a U+FFFD for each if it
// is no UTF-8.
[[nodiscard]] bool read_fallback_bytes(const Pieces& tokens, List<uint8_t>& bytes, Pieces& result);

}  // namespace edgeling::tasks
