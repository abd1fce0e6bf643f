// Which token Whisper writes next. A window's tokens are segments, each of which is a timestamp, words and a timestamp.
#pragma once

#include "tasks/speech/speech_record.h"

namespace edgeling::tasks {

// The likeliest token that the rules allow after those `written` for this window. It overwrites some of the scores.
int32_t choose_spoken_token(const SpeechSteps& steps, Span<const int32_t> written, float* scores);

}  // namespace edgeling::tasks
