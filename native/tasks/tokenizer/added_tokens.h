// Tokens that are found in the text before it is cut into words, such as [MASK].
#pragma once

#include "tasks/tokenizer/lookups.h"
#include "tasks/tokenizer/pieces.h"

namespace edgeling::tasks {

struct AddedTokens {
  enum { kTrie, kClasses };

  AddedTokens() = default;
  explicit AddedTokens(flat::Table table) : trie(table.table(kTrie)), classes(table.table(kClasses)) {}

  Trie trie;         // To a token's id and flags.
  RangeMap classes;  // Which characters are white space, and which belong to words.
};

// Goes through a text from left to right, and takes the longest token at each place.
class AddedTokenFinder {
 public:
  struct Stretch {
    Piece plain;  // What comes before the token. It may be empty.
    Piece token;  // With the white space that it takes. Empty after the last token.
    uint32_t id;
    bool within_last;  // The token lies in the white space that the last one took. `tokenizers` gives both.
  };

  AddedTokenFinder(const AddedTokens& tokens, Piece text) : tokens_(tokens), text_(text) {}

  bool finished() const { return finished_; }
  Stretch next();

 private:
  uint32_t take_longest();
  bool has_class(size_t position, uint32_t wanted) const;
  size_t end_of_spaces(size_t position);

  const AddedTokens& tokens_;
  Piece text_;
  size_t searched_ = 0;    // Where the search goes on.
  size_t given_ = 0;       // The end of the last token, with its white space.
  size_t spaces_end_ = 0;  // Remembered, so that a long run of white space is read once.
  bool finished_ = false;
};

}  // namespace edgeling::tasks
