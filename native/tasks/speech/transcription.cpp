#include "tasks/speech/transcription.h"

#include "tasks/speech/timestamp_rules.h"

namespace edgeling::tasks {
namespace {

edgeling_value tensor_of(void* data, DType dtype, const Shape& shape) {
  edgeling_value value{};
  value.dtype = static_cast<int32_t>(dtype);
  for (; value.rank < shape.rank; ++value.rank) value.sizes[value.rank] = shape[value.rank];
  value.data = data;
  value.capacity = static_cast<size_t>(shape.numel()) * element_size(dtype);
  return value;
}

}  // namespace

Transcription::Transcription(Memory& memory, const Record& record, Tokenizer& tokenizer)
    : memory_(memory),
      record_(record),
      steps_(record.speech),
      tokenizer_(tokenizer),
      spectrogram_(memory),
      text_(memory),
      tokens_(memory),
      window_(memory),
      unread_(memory),
      scores_(memory) {}

Status Transcription::begin(const edgeling_audio& audio, const edgeling_speech_options* options, Message& message) {
  phase_ = Phase::kDone;
  language_ = steps_.usual_language;
  task_token_ = steps_.usual_task_token;
  if (options) EL_TRY(read_options(*options, message));
  EL_TRY(spectrogram_.compute(steps_.mel, audio, message));
  text_.start();
  first_frame_ = 0;
  phase_ = Phase::kEncoding;
  return kOk;
}

Status Transcription::read_options(const edgeling_speech_options& options, Message& message) {
  if (options.translate && !steps_.is_multilingual()) {
    return message.set(EDGELING_ERROR_INPUT,
                       "the model knows only English, so it cannot translate. Export a multilingual one.");
  }
  if (options.translate) task_token_ = steps_.translate_token;
  if (!options.language || !*options.language) return kOk;
  if (!steps_.is_multilingual()) {
    if (is_spelled("en", options.language) || is_spelled("english", options.language)) return kOk;
    return message.set(EDGELING_ERROR_INPUT, "the model knows only English, and not '{}'. Export a multilingual one.",
                       options.language);
  }
  language_ = steps_.find_language(options.language);
  if (language_ != SpeechSteps::kUnknownLanguage) return kOk;
  return message.set(EDGELING_ERROR_INPUT,
                     "the model knows no language '{}'. Give a code or an English name, such as de or German, or "
                     "leave it out to have the language detected.",
                     options.language);
}

const char* Transcription::next_method() const {
  if (phase_ == Phase::kDone) return nullptr;
  return phase_ == Phase::kEncoding ? "encode" : "decode";
}

Status Transcription::prepare(Span<const edgeling_value>& inputs, Message& message) {
  if (phase_ == Phase::kEncoding) {
    const Shape shape = Shape::of(1, steps_.mel.bands, steps_.mel.window_frames);
    if (!window_.resize(shape.numel())) return memory_.report(message);
    spectrogram_.copy_window(first_frame_, window_.data());
    inputs_[0] = tensor_of(window_.data(), DType::kFloat32, shape);
    inputs = {inputs_, 1};
    return kOk;
  }
  if (!unread_.resize(tokens_.size() - fed_)) return memory_.report(message);
  for (size_t i = 0; i < unread_.size(); ++i) unread_[i] = tokens_[fed_ + i];
  start_ = static_cast<int64_t>(fed_);
  inputs_[0] = tensor_of(unread_.data(), DType::kInt64, Shape::of(1, static_cast<int64_t>(unread_.size())));
  inputs_[1] = tensor_of(&start_, DType::kInt64, Shape::of(1));
  inputs = {inputs_, 2};
  return kOk;
}

Status Transcription::take(Span<const edgeling_value> outputs, Message& message) {
  if (phase_ == Phase::kEncoding) {
    fed_ = 0;
    if (!tokens_.assign(1, steps_.start_token)) return memory_.report(message);
    if (steps_.is_multilingual() && language_ == SpeechSteps::kUnknownLanguage) {
      phase_ = Phase::kDetectingLanguage;
      return kOk;
    }
  } else {
    fed_ = tokens_.size();
    EL_TRY(read_scores(outputs, message));
    if (phase_ == Phase::kWriting) return write_token(message);
    detect_language();
  }
  return complete_prompt() ? kOk : memory_.report(message);
}

Status Transcription::read_scores(Span<const edgeling_value> outputs, Message& message) {
  Floats logits(memory_);
  if (!outputs.size) return Floats::refuse_results(message);
  EL_TRY(logits.read(outputs[0], 1, message));
  if (logits.shape[0] != steps_.vocabulary) return Floats::refuse_results(message);
  EL_TRY(refuse_nan(logits, message));
  scores_.clear();
  return scores_.append(logits.data, static_cast<size_t>(steps_.vocabulary)) ? kOk : memory_.report(message);
}

// The first window decides it for the whole sound.
void Transcription::detect_language() {
  size_t best = 0;
  for (size_t i = 1; i < steps_.language_tokens.size; ++i) {
    if (scores_[steps_.language_tokens[i]] > scores_[steps_.language_tokens[best]]) best = i;
  }
  language_ = static_cast<int32_t>(best);
}

bool Transcription::complete_prompt() {
  if (steps_.is_multilingual() && !(tokens_.push(steps_.language_tokens[language_]) && tokens_.push(task_token_))) {
    return false;
  }
  prompt_size_ = tokens_.size();
  phase_ = Phase::kWriting;
  return true;
}

Status Transcription::write_token(Message& message) {
  const int32_t token = choose_spoken_token(steps_, written(), scores_.data());
  if (token == steps_.end_token) return close_window(message);
  if (!tokens_.push(token)) return memory_.report(message);
  return tokens_.size() < static_cast<size_t>(steps_.context) ? kOk : close_window(message);
}

// Each window moves on by at least a frame, and so every transcription ends.
Status Transcription::close_window(Message& message) {
  const int64_t frames = min<int64_t>(steps_.mel.window_frames, spectrogram_.frames() - first_frame_);
  int64_t done;
  if (!text_.add_window(steps_, written(), first_frame_, frames, done)) return memory_.report(message);
  first_frame_ += done;
  phase_ = first_frame_ < spectrogram_.frames() ? Phase::kEncoding : Phase::kDone;
  if (phase_ == Phase::kEncoding) return kOk;
  return text_.finish(steps_.mel, tokenizer_, record_.label(max(language_, 0)), message);
}

}  // namespace edgeling::tasks
