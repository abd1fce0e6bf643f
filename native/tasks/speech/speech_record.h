// The part of a task's record that is Whisper's. src/edgeling/format/speech.py writes it.
#pragma once

#include "core/flatbuffer.h"

namespace edgeling::tasks {

// A frame is the spectrum of `frame_length` samples, and one starts every `hop` samples.
struct MelSteps {
  int32_t rate, frame_length, hop, bands;
  int32_t window_frames;         // Those that the encoder hears at once.
  flat::Vector<double> filters;  // [bands][bins]

  int32_t bins() const { return frame_length / 2 + 1; }
};

// The tokens of words come first, then `end_token` and the other special ones, and last the timestamps.
struct SpeechSteps {
  MelSteps mel;
  int32_t frames_per_timestamp;
  int32_t context;  // The most tokens for one window, with the prompt.
  int32_t vocabulary;
  int32_t start_token, end_token, first_timestamp;
  int32_t latest_start;  // In timestamps. A window's first segment starts no later.
  flat::Vector<int32_t> suppressed, suppressed_at_start;

  // The record's labels are the languages' codes. A model that knows only English has that label, and none of these.
  flat::Vector<int32_t> language_tokens;
  Text spellings;  // The codes and names of languages, in lower case, each with a zero byte after it.
  flat::Vector<int32_t> spelled_languages;  // For each spelling, a position in `language_tokens`.
  int32_t usual_language;                   // Such a position, or kUnknownLanguage.
  int32_t usual_task_token, translate_token;

  static constexpr int32_t kUnknownLanguage = -1;

  // Says whether every field is valid.
  bool read(flat::Table table);

  bool is_multilingual() const { return language_tokens.size != 0; }
  // By its code or name, in any case. It may be kUnknownLanguage.
  int32_t find_language(const char* wanted) const;
};

// Whether `wanted` is this spelling, which is in lower case. It may have capitals, and hyphens for spaces.
bool is_spelled(const char* spelling, const char* wanted);

}  // namespace edgeling::tasks
