// Transcribing with Whisper, as transformers does it greedily and with timestamps.
//
// The sound is heard one window at a time: `encode` reads it into the model's state, and `decode` then gives one token
// after another. The last timestamp says where the next window starts. Whoever uses this runs the methods.
#pragma once

#include "tasks/floats.h"
#include "tasks/record.h"
#include "tasks/speech/mel_spectrogram.h"
#include "tasks/speech/timed_text.h"

namespace edgeling::tasks {

class Transcription {
 public:
  Transcription(Memory& memory, const Record& record, Tokenizer& tokenizer);

  // The options may be null.
  Status begin(const edgeling_audio& audio, const edgeling_speech_options* options, Message& message);

  // The method that is to run next, or null once the transcript is whole.
  const char* next_method() const;
  Status prepare(Span<const edgeling_value>& inputs, Message& message);
  Status take(Span<const edgeling_value> outputs, Message& message);

  const edgeling_transcript& found() const { return text_.found; }

 private:
  enum class Phase { kDone, kEncoding, kDetectingLanguage, kWriting };

  Status read_options(const edgeling_speech_options& options, Message& message);
  Status read_scores(Span<const edgeling_value> outputs, Message& message);
  void detect_language();
  bool complete_prompt();
  Status write_token(Message& message);
  Span<const int32_t> written() const { return {tokens_.data() + prompt_size_, tokens_.size() - prompt_size_}; }
  Status close_window(Message& message);

  Memory& memory_;
  const Record& record_;
  const SpeechSteps& steps_;
  Tokenizer& tokenizer_;
  MelSpectrogram spectrogram_;
  TimedText text_;

  Phase phase_ = Phase::kDone;
  int32_t language_ = 0, task_token_ = 0;
  int64_t first_frame_ = 0;  // Of the window.
  List<int32_t> tokens_;     // The window's prompt, and what has been written after it.
  size_t prompt_size_ = 0;
  size_t fed_ = 0;  // How many of them the decoder has read.

  edgeling_value inputs_[2];
  List<float> window_;
  List<int64_t> unread_;
  int64_t start_ = 0;
  List<float> scores_;
};

}  // namespace edgeling::tasks
