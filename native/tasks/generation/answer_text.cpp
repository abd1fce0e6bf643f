#include "tasks/generation/answer_text.h"

namespace edgeling::tasks {
namespace {

constexpr size_t kMostLeadTokens = 8;

}  // namespace

AnswerText::AnswerText(Tokenizer& tokenizer, Memory& memory)
    : tokenizer_(tokenizer),
      memory_(memory),
      lead_and_waiting_(memory),
      lead_text_(memory),
      decoded_(memory),
      stop_bytes_(memory),
      stop_ends_(memory),
      held_(memory),
      shown_(memory) {}

Status AnswerText::start(Span<const int32_t> preceding, Span<const edgeling_string> stops, Message& message) {
  for (size_t i = 0; i < stops.size; ++i) {
    const Text text = view_of(stops[i]);
    if (!text.size || find_invalid_utf8(text) != kNowhere) {
      return message.set(EDGELING_ERROR_INPUT, "stop text {} is empty, or is not valid UTF-8. Leave it out.", i + 1);
    }
    if (!stop_bytes_.append(text.data, text.size) || !stop_ends_.push(stop_bytes_.size())) {
      return memory_.report(message);
    }
  }
  return find_lead(preceding, message);
}

// The fewest of the last tokens that make some text, with no character cut in two.
Status AnswerText::find_lead(Span<const int32_t> preceding, Message& message) {
  List<int32_t>& lead = lead_and_waiting_;
  for (size_t count = 1; count <= min(kMostLeadTokens, preceding.size) && !lead_count_; ++count) {
    // Twice, since a decoder may strip a lone space from a text's start.
    const int32_t* ending = preceding.end() - count;
    lead.clear();
    if (!lead.append(ending, count) || !lead.append(ending, count)) return memory_.report(message);
    EL_TRY(tokenizer_.decode({lead.data(), lead.size()}, true, decoded_, message));
    if (decoded_.size() && find_first(view_of(decoded_), kBrokenCharacter) == kNowhere) lead_count_ = count;
  }
  lead.shrink(lead_count_);
  return kOk;
}

Status AnswerText::add(int32_t token, Message& message) {
  if (!lead_and_waiting_.push(token)) return memory_.report(message);
  Text piece;
  EL_TRY(decode_waiting(piece, message));
  if (!piece.size || ends_with(piece, kBrokenCharacter)) return kOk;
  const size_t waiting = lead_and_waiting_.size() - lead_count_;
  memmove(lead_and_waiting_.data(), lead_and_waiting_.data() + lead_count_, waiting * sizeof(int32_t));
  lead_and_waiting_.shrink(lead_count_ = waiting);
  return show_up_to_stop(piece, false, message);
}

Status AnswerText::finish(Message& message) {
  if (has_stopped_) return kOk;
  Text piece;
  EL_TRY(decode_waiting(piece, message));
  return show_up_to_stop(piece, true, message);
}

Status AnswerText::decode_waiting(Text& piece, Message& message) {
  const int32_t* tokens = lead_and_waiting_.data();
  const size_t count = lead_and_waiting_.size();
  EL_TRY(tokenizer_.decode({tokens, lead_count_}, true, lead_text_, message));
  EL_TRY(tokenizer_.decode({tokens, count}, true, decoded_, message));
  if (view_of(decoded_).starts_with(view_of(lead_text_))) {
    piece = text_from(view_of(decoded_), lead_text_.size());
    return kOk;
  }
  EL_TRY(tokenizer_.decode({tokens + lead_count_, count - lead_count_}, true, decoded_, message));
  piece = view_of(decoded_);
  return kOk;
}

Status AnswerText::show_up_to_stop(Text piece, bool is_last, Message& message) {
  if (!held_.append(piece.data, piece.size)) return memory_.report(message);
  const Text text = view_of(held_);
  size_t end = kNowhere;
  for (size_t i = 0; i < stop_ends_.size(); ++i) end = min(end, find_first(text, stop(i)));
  has_stopped_ = end != kNowhere;
  if (!has_stopped_) end = is_last ? text.size : start_of_possible_stop(text);
  if (!end) return kOk;

  const size_t before = shown().size;
  if (!shown_.resize(uint64_t{before} + end + 1)) return memory_.report(message);
  memcpy(shown_.data() + before, text.data, end);
  shown_.last() = 0;
  memmove(held_.data(), text.data + end, text.size - end);
  held_.shrink(text.size - end);
  return kOk;
}

// Where the longest ending starts that more text could make a stop text. The text's size if there is none.
size_t AnswerText::start_of_possible_stop(Text text) const {
  for (size_t start = 0; start < text.size; ++start) {
    for (size_t i = 0; i < stop_ends_.size(); ++i) {
      if (stop(i).starts_with(text_from(text, start))) return start;
    }
  }
  return text.size;
}

Text AnswerText::stop(size_t index) const {
  const size_t start = index ? stop_ends_[index - 1] : 0;
  return {stop_bytes_.data() + start, stop_ends_[index] - start};
}

}  // namespace edgeling::tasks
