#include "tasks/transcript.h"

namespace edgeling::tasks {

void Transcript::start() {
  text_.clear();
  words_.clear();
  last_symbol_ = -1;
}

bool Transcript::add(const Record& record, const Floats& scores, const SoundWindow& window) {
  const SoundSteps& steps = record.sound;
  const int64_t frames = scores.shape[0], symbols = scores.shape[1];
  if (!frames) return true;
  const double hop =
      steps.hop ? static_cast<double>(steps.hop) : static_cast<double>(window.padded) / static_cast<double>(frames);
  const auto frame_at = [&](int64_t sample) {
    return min(static_cast<int64_t>(nearbyint(static_cast<double>(sample) / hop)), frames);
  };
  const auto seconds_at = [&](int64_t frame) {
    return static_cast<float>((static_cast<double>(window.start) + static_cast<double>(frame) * hop) / steps.rate);
  };
  for (int64_t frame = frame_at(window.left_margin), end = frame_at(window.length - window.right_margin); frame < end;
       ++frame) {
    const int64_t symbol = best_of(scores.data + frame * symbols, symbols);
    const bool is_new = symbol != last_symbol_;
    last_symbol_ = symbol;
    if (symbol == steps.blank) continue;
    if (is_new && !write(record.label(symbol), seconds_at(frame))) return false;
    if (text_.size() && text_.last() != ' ') words_.last().end = seconds_at(frame + 1);
  }
  return true;
}

bool Transcript::write(const char* symbol, float start) {
  for (; *symbol; ++symbol) {
    const bool after_space = !text_.size() || text_.last() == ' ';
    if (*symbol == ' ' && !text_.size()) continue;
    if (*symbol != ' ' && after_space && !words_.push({nullptr, start, start})) return false;
    if (!text_.push(*symbol)) return false;
  }
  return true;
}

bool Transcript::finish() {
  while (text_.size() && text_.last() == ' ') text_.shrink(text_.size() - 1);
  word_text_.clear();
  if (!text_.push(0) || !word_text_.append(text_.data(), text_.size())) return false;
  for (char& character : word_text_) character = character == ' ' ? 0 : character;
  const char* next = word_text_.data();
  for (edgeling_spoken& word : words_) {
    while (!*next) ++next;
    word.text = next;
    next += strlen(next);
  }
  found = {text_.data(), "", words_.data(), words_.size()};
  return true;
}

}  // namespace edgeling::tasks
