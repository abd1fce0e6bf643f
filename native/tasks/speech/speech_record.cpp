#include "tasks/speech/speech_record.h"

namespace edgeling::tasks {
namespace {

constexpr int32_t kMostFrameLength = 2048, kMostBands = 1024, kMostWindowFrames = 1 << 15;
constexpr int32_t kLeastContext = 4, kMostContext = 1 << 15, kMostVocabulary = 1 << 24;

namespace mel_field {
enum { kRate, kFrameLength, kHop, kBands, kWindowFrames, kFilters };
}
namespace speech_field {
enum {
  kMel,
  kFramesPerTimestamp,
  kContext,
  kVocabulary,
  kStartToken,
  kEndToken,
  kFirstTimestamp,
  kLatestStart,
  kSuppressed,
  kSuppressedAtStart,
  kLanguageTokens,
  kSpellings,
  kSpelledLanguages,
  kUsualLanguage,
  kUsualTaskToken,
  kTranslateToken
};
}

bool read_within(flat::Table table, int field, int64_t least, int64_t most, int32_t& number) {
  number = table.scalar<int32_t>(field);
  return least <= number && number <= most;
}

bool read_positions(flat::Table table, int field, size_t count, flat::Vector<int32_t>& positions) {
  positions = table.vector<int32_t>(field);
  for (size_t i = 0; i < positions.size; ++i) {
    if (positions[i] < 0 || static_cast<size_t>(positions[i]) >= count) return false;
  }
  return true;
}

bool read_mel(flat::Table table, MelSteps& mel) {
  using namespace mel_field;
  mel.filters = table.vector<double>(kFilters);
  return read_within(table, kRate, 1000, 768000, mel.rate) &&
         read_within(table, kFrameLength, 2, kMostFrameLength, mel.frame_length) &&
         read_within(table, kHop, 1, mel.frame_length, mel.hop) &&
         read_within(table, kBands, 1, kMostBands, mel.bands) &&
         read_within(table, kWindowFrames, 1, kMostWindowFrames, mel.window_frames) &&
         mel.filters.size == static_cast<size_t>(mel.bands * mel.bins());
}

}  // namespace

bool is_spelled(const char* spelling, const char* wanted) {
  for (; *spelling; ++spelling, ++wanted) {
    const bool is_capital = 'A' <= *wanted && *wanted <= 'Z';
    if (*spelling == ' ' && *wanted == '-') continue;
    if (*spelling != (is_capital ? *wanted - 'A' + 'a' : *wanted)) return false;
  }
  return !*wanted;
}

bool SpeechSteps::read(flat::Table table) {
  using namespace speech_field;
  if (!read_mel(table.table(kMel), mel) || !read_within(table, kVocabulary, 2, kMostVocabulary, vocabulary)) {
    return false;
  }
  const size_t tokens = static_cast<size_t>(vocabulary);
  spellings = table.text(kSpellings);
  return read_within(table, kFramesPerTimestamp, 1, mel.window_frames, frames_per_timestamp) &&
         read_within(table, kContext, kLeastContext, kMostContext, context) &&
         read_within(table, kFirstTimestamp, 1, vocabulary - 1, first_timestamp) &&
         read_within(table, kStartToken, 0, first_timestamp - 1, start_token) &&
         read_within(table, kEndToken, 0, first_timestamp - 1, end_token) &&
         read_within(table, kLatestStart, 0, kMostVocabulary, latest_start) &&
         read_positions(table, kSuppressed, tokens, suppressed) &&
         read_positions(table, kSuppressedAtStart, tokens, suppressed_at_start) &&
         read_positions(table, kLanguageTokens, tokens, language_tokens) &&
         read_positions(table, kSpelledLanguages, language_tokens.size, spelled_languages) &&
         (!spellings.size || !spellings.data[spellings.size - 1]) &&
         read_within(table, kUsualLanguage, kUnknownLanguage, static_cast<int64_t>(language_tokens.size) - 1,
                     usual_language) &&
         read_within(table, kUsualTaskToken, 0, vocabulary - 1, usual_task_token) &&
         read_within(table, kTranslateToken, 0, vocabulary - 1, translate_token);
}

int32_t SpeechSteps::find_language(const char* wanted) const {
  size_t at = 0;
  for (size_t i = 0; i < spelled_languages.size && at < spellings.size; ++i) {
    if (is_spelled(spellings.data + at, wanted)) return spelled_languages[i];
    at += strlen(spellings.data + at) + 1;
  }
  return kUnknownLanguage;
}

}  // namespace edgeling::tasks
