#include "tasks/tokenizer/pattern.h"

namespace edgeling::tasks {
namespace {

// An instruction's low four bits. The others are its operand: a code point, a set or another instruction's index.
enum class Operation : uint32_t {
  kFail,
  kAccept,
  kLiteral,
  kSet,
  kAhead,
  kNotAhead,
  kBehind,
  kNotBehind,
  kPreferNext,
  kPreferTarget,
  kJumpForward
};

}  // namespace

bool Matcher::find_all(const Pattern& pattern, Piece piece) {
  pattern_ = &pattern;
  piece_ = piece;
  known_position_ = kAbsent;
  words_per_position_ = pattern.program.size() / 32 + 1;
  matches_.clear();
  if (!taken_.assign((uint64_t{piece.size} + 1) * words_per_position_, 0)) return false;

  for (uint32_t start = 0; start < piece.size;) {
    Thread thread{0, start};
    const Outcome outcome = match(thread);
    if (outcome == Outcome::kOutOfMemory) return false;
    if (outcome == Outcome::kFailed || thread.position == start) {
      ++start;
      continue;
    }
    if (!matches_.push({start, thread.position})) return false;
    start = thread.position;
    // The branches that were taken here may have led to this match, and not to a failure.
    for (size_t i = 0; i < words_per_position_; ++i) taken_[start * words_per_position_ + i] = 0;
  }
  return true;
}

Matcher::Outcome Matcher::match(Thread& thread) {
  alternatives_.clear();
  for (;;) {
    const Outcome outcome = advance(thread);
    if (outcome != Outcome::kFailed || !alternatives_.size()) return outcome;
    thread = alternatives_.last();
    alternatives_.shrink(alternatives_.size() - 1);
  }
}

// Follows the preferred side of each branch, and keeps the other for later.
Matcher::Outcome Matcher::advance(Thread& thread) {
  for (;;) {
    const uint32_t instruction = pattern_->program[thread.instruction], operand = instruction >> 4;
    const Operation operation = static_cast<Operation>(instruction & 15);
    uint32_t next = thread.instruction + 1;
    bool passed = false;
    switch (operation) {
      case Operation::kAccept: return Outcome::kMatched;
      case Operation::kLiteral:
        passed = thread.position < piece_.size && piece_[thread.position++].code == operand;
        break;
      case Operation::kSet: passed = is_in_set(thread.position++, operand); break;
      case Operation::kAhead:
      case Operation::kNotAhead:
        passed = is_in_set(thread.position, operand) == (operation == Operation::kAhead);
        break;
      case Operation::kBehind:
      case Operation::kNotBehind:
        passed = is_in_set(thread.position - 1, operand) == (operation == Operation::kBehind);
        break;
      case Operation::kPreferNext:
        passed = take_branch(thread);
        if (passed && !alternatives_.push({operand, thread.position})) return Outcome::kOutOfMemory;
        break;
      case Operation::kPreferTarget:
        passed = take_branch(thread);
        if (passed && !alternatives_.push({next, thread.position})) return Outcome::kOutOfMemory;
        next = operand;
        break;
      case Operation::kJumpForward:
        passed = operand >= next;
        next = operand;
        break;
      case Operation::kFail: break;
    }
    if (!passed) return Outcome::kFailed;
    thread.instruction = next;
  }
}

// No set has a position outside the piece.
bool Matcher::is_in_set(uint32_t position, uint32_t set) {
  if (position >= piece_.size) return false;
  if (position != known_position_) {
    known_position_ = position;
    known_sets_ = pattern_->sets[piece_[position].code];
  }
  return known_sets_ >> (set % 32) & 1;
}

// False if it was taken before.
bool Matcher::take_branch(Thread thread) {
  uint32_t& word = taken_[thread.position * words_per_position_ + thread.instruction / 32];
  const uint32_t bit = 1u << (thread.instruction % 32);
  if (word & bit) return false;
  word |= bit;
  return true;
}

}  // namespace edgeling::tasks
