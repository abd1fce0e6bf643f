// An answer's text as its tokens come: in whole characters, and up to the first stop text.
#pragma once

#include "tasks/generation/texts.h"
#include "tasks/tokenizer/tokenizer.h"

namespace edgeling::tasks {

class AnswerText {
 public:
  AnswerText(Tokenizer& tokenizer, Memory& memory);

  // `preceding` is the text that the answer continues, if it does.
  Status start(Span<const int32_t> preceding, Span<const edgeling_string> stops, Message& message);

  Status add(int32_t token, Message& message);
  // No more tokens will come, so nothing is held back. An unfinished character is shown as U+FFFD.
  Status finish(Message& message);

  // A zero byte follows it.
  Text shown() const { return shown_.size() ? Text(shown_.data(), shown_.size() - 1) : Text(); }
  bool has_stopped() const { return has_stopped_; }

 private:
  Status find_lead(Span<const int32_t> preceding, Message& message);
  Status decode_waiting(Text& piece, Message& message);
  Status show_up_to_stop(Text piece, bool is_last, Message& message);
  size_t start_of_possible_stop(Text text) const;
  Text stop(size_t index) const;

  Tokenizer& tokenizer_;
  Memory& memory_;

  // A token's text depends on what precedes it, as a word's space does. So the tokens that wait to be shown are decoded
  // after a lead: the last ones that were shown.
  List<int32_t> lead_and_waiting_;
  size_t lead_count_ = 0;
  List<char> lead_text_, decoded_;

  List<char> stop_bytes_;
  List<size_t> stop_ends_;
  List<char> held_;  // An end that more text could make a stop text.
  List<char> shown_;
  bool has_stopped_ = false;
};

}  // namespace edgeling::tasks
