// From a CTC model's scores to words: each frame's best symbol, without repeats and blanks. The labels are the symbols.
#pragma once

#include "tasks/floats.h"
#include "tasks/sound_input.h"

namespace edgeling::tasks {

class Transcript {
 public:
  explicit Transcript(Memory& memory) : text_(memory), word_text_(memory), words_(memory) {}

  // The functions return false if memory was refused.
  void start();
  // The scores are [frames, symbols]. Give the windows in order.
  bool add(const Record& record, const Floats& scores, const SoundWindow& window);
  bool finish();

  edgeling_transcript found{};

 private:
  bool write(const char* symbol, float start);

  List<char> text_;
  List<char> word_text_;  // The text again, with zero bytes for its spaces.
  List<edgeling_spoken> words_;
  int64_t last_symbol_ = -1;
};

}  // namespace edgeling::tasks
