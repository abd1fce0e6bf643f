// From the tokens of Whisper's windows to a transcript, whose segments have times.
#pragma once

#include "edgeling_tasks.h"
#include "tasks/speech/speech_record.h"
#include "tasks/tokenizer/tokenizer.h"

namespace edgeling::tasks {

class TimedText {
 public:
  explicit TimedText(Memory& memory)
      : memory_(memory), words_(memory), timed_(memory), decoded_(memory), texts_(memory), segments_(memory) {}

  void start();

  // The window has `frames` frames, from `first_frame` on. `done` is how many of them its whole segments cover, which
  // is at least one. A segment that the window's end cut off is dropped, and the next window hears it again.
  // False if memory was refused.
  bool add_window(const SpeechSteps& steps, Span<const int32_t> tokens, int64_t first_frame, int64_t frames,
                  int64_t& done);

  Status finish(const MelSteps& mel, Tokenizer& tokenizer, const char* language, Message& message);

  edgeling_transcript found{};

 private:
  struct Timed {
    size_t first_word, end_word;
    int64_t first_frame, end_frame;
  };

  bool add_segment(const SpeechSteps& steps, Span<const int32_t> tokens, int64_t first_frame, int64_t end_frame);
  Status append_text(Tokenizer& tokenizer, size_t first_word, size_t end_word, Message& message);

  Memory& memory_;
  List<int32_t> words_;  // Every segment's tokens, without the timestamps.
  List<Timed> timed_;
  List<char> decoded_;
  List<char> texts_;  // The whole text, and then each segment's. Each ends in a zero byte.
  List<edgeling_spoken> segments_;
};

}  // namespace edgeling::tasks
