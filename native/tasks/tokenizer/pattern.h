// Regular expressions, as tokenizing/pattern_programs.py compiles them.
#pragma once

#include "tasks/tokenizer/lookups.h"
#include "tasks/tokenizer/pieces.h"

namespace edgeling::tasks {

struct Pattern {
  static constexpr size_t kMostInstructions = 1024;
  enum { kProgram, kSets };

  Pattern() = default;
  explicit Pattern(flat::Table table) : program(table.table(kProgram)), sets(table.table(kSets)) {}

  Numbers program;
  RangeMap sets;  // For each code point, a bit for each of the pattern's sets that has it.
};

// Finds all matches from left to right, and prefers what a backtracking engine prefers.
//
// It backtracks too, but takes each branch only once at each position, as a second try would fail like the first. That
// holds from one match to the next, so a whole piece takes time in proportion to its length.
class Matcher {
 public:
  struct Match {
    size_t start, end;
  };

  explicit Matcher(Memory& memory) : matches_(memory), taken_(memory), alternatives_(memory) {}

  [[nodiscard]] bool find_all(const Pattern& pattern, Piece piece);
  const List<Match>& matches() const { return matches_; }

 private:
  struct Thread {
    uint32_t instruction, position;
  };
  enum class Outcome { kMatched, kFailed, kOutOfMemory };

  Outcome match(Thread& thread);
  Outcome advance(Thread& thread);
  bool is_in_set(uint32_t position, uint32_t set);
  bool take_branch(Thread thread);

  List<Match> matches_;
  List<uint32_t> taken_;  // For each position, a bit for each instruction.
  List<Thread> alternatives_;

  const Pattern* pattern_ = nullptr;
  Piece piece_;
  size_t words_per_position_ = 0;
  uint32_t known_position_ = 0, known_sets_ = 0;  // Alternatives ask about one character in turn.
};

}  // namespace edgeling::tasks
