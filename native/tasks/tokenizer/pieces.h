// Text on its way through a tokenizer.
#pragma once

#include "tasks/list.h"
#include "tasks/tokenizer/utf8.h"

namespace edgeling::tasks {

// A code point, and the characters of the caller's text that it came from.
struct Character {
  uint32_t code;
  uint32_t start, end;
};

using Piece = Span<const Character>;

inline Piece part(Piece piece, size_t start, size_t end) { return {piece.data + start, end - start}; }

// A text that is cut into pieces: words while encoding, and tokens while decoding.
//
// Once memory is refused, it takes nothing more and `complete` is false. So a writer tests once, at its end.
class Pieces {
 public:
  explicit Pieces(Memory& memory) : characters_(memory), ends_(memory) {}

  // Decoding keeps empty pieces, since it treats the first and the last token specially.
  void reset(bool keep_empty) {
    characters_.clear();
    ends_.clear();
    keep_empty_ = keep_empty;
    complete_ = true;
  }

  void add(Character character) { complete_ = complete_ && characters_.push(character); }
  void add(Piece piece) { complete_ = complete_ && characters_.append(piece.data, piece.size); }

  // Each of its characters comes from where `origin` does.
  void add_utf8(Bytes text, Character origin = {}) {
    for (size_t at = 0; at < text.size && complete_;) {
      const Utf8Sequence sequence = read_utf8(text, at);
      add(Character{sequence.code, origin.start, origin.end});
      at += sequence.size;
    }
  }

  void end_piece() {
    if (keep_empty_ || characters_.size() > start_of(count())) complete_ = complete_ && ends_.push(characters_.size());
  }

  bool complete() const { return complete_; }
  bool keeps_empty() const { return keep_empty_; }
  size_t count() const { return ends_.size(); }
  Piece whole() const { return {characters_.data(), characters_.size()}; }
  Piece operator[](size_t i) const { return part(whole(), start_of(i), ends_[i]); }

 private:
  size_t start_of(size_t i) const { return i ? ends_[i - 1] : 0; }

  List<Character> characters_;
  List<size_t> ends_;
  bool keep_empty_ = false, complete_ = true;
};

}  // namespace edgeling::tasks
