#include "tasks/speech/timed_text.h"

namespace edgeling::tasks {
namespace {

bool is_space(char character) { return character == ' ' || ('\t' <= character && character <= '\r'); }

}  // namespace

void TimedText::start() {
  words_.clear();
  timed_.clear();
}

bool TimedText::add_window(const SpeechSteps& steps, Span<const int32_t> tokens, int64_t first_frame, int64_t frames,
                           int64_t& done) {
  const auto is_timestamp = [&](size_t i) { return tokens[i] >= steps.first_timestamp; };
  const auto frame_at = [&](size_t i) {
    return int64_t{tokens[i] - steps.first_timestamp} * steps.frames_per_timestamp;
  };
  const auto add = [&](size_t first, size_t end, int64_t opened, int64_t closed) {
    return add_segment(steps, {tokens.data + first, end - first}, first_frame + opened, first_frame + closed);
  };

  // Two timestamps in a row close one segment and open the next.
  size_t open = 0;
  for (size_t i = 1; i < tokens.size; ++i) {
    if (!is_timestamp(i - 1) || !is_timestamp(i)) continue;
    if (!add(open, i, frame_at(open), frame_at(i - 1))) return false;
    open = i;
  }
  done = frames;
  if (!open) {  // The window is one segment, up to its last timestamp if that tells anything.
    int64_t closed = 0;
    for (size_t i = 0; i < tokens.size; ++i) closed = is_timestamp(i) ? frame_at(i) : closed;
    return add(0, tokens.size, 0, closed ? closed : frames - frames % steps.frames_per_timestamp);
  }
  // A closing timestamp at the very end says that no more is spoken in this window.
  const size_t last = tokens.size - 1;
  if (last > open && is_timestamp(last)) return add(open, tokens.size, frame_at(open), frame_at(last));
  done = max<int64_t>(frame_at(open - 1), 1);
  return true;
}

bool TimedText::add_segment(const SpeechSteps& steps, Span<const int32_t> tokens, int64_t first_frame,
                            int64_t end_frame) {
  const size_t first_word = words_.size();
  for (int32_t token : tokens) {
    if (token < steps.first_timestamp && !words_.push(token)) return false;
  }
  return timed_.push({first_word, words_.size(), first_frame, end_frame});
}

// Without white space at its ends.
Status TimedText::append_text(Tokenizer& tokenizer, size_t first_word, size_t end_word, Message& message) {
  EL_TRY(tokenizer.decode({words_.data() + first_word, end_word - first_word}, true, decoded_, message));
  for (char& character : decoded_) character = character ? character : ' ';  // A zero byte would end it in C.
  size_t first = 0, end = decoded_.size();
  while (first < end && is_space(decoded_[first])) ++first;
  while (first < end && is_space(decoded_[end - 1])) --end;
  return texts_.append(decoded_.data() + first, end - first) && texts_.push(0) ? kOk : memory_.report(message);
}

Status TimedText::finish(const MelSteps& mel, Tokenizer& tokenizer, const char* language, Message& message) {
  const auto seconds = [&](int64_t frame) {
    return static_cast<float>(static_cast<double>(frame) * mel.hop / mel.rate);
  };
  texts_.clear();
  segments_.clear();
  EL_TRY(append_text(tokenizer, 0, words_.size(), message));
  for (const Timed& segment : timed_) {
    const size_t before = texts_.size();
    EL_TRY(append_text(tokenizer, segment.first_word, segment.end_word, message));
    if (!texts_[before]) {
      texts_.shrink(before);
    } else if (!segments_.push({nullptr, seconds(segment.first_frame), seconds(segment.end_frame)})) {
      return memory_.report(message);
    }
  }
  // Only now do the texts stay where they are.
  const char* text = texts_.data();
  for (edgeling_spoken& segment : segments_) segment.text = text += strlen(text) + 1;
  found = {texts_.data(), language, segments_.data(), segments_.size()};
  return kOk;
}

}  // namespace edgeling::tasks
