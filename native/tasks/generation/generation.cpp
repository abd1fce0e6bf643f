#include "tasks/generation/generation.h"

#include <new>

#include "tasks/generation/prompt.h"

namespace edgeling::tasks {
namespace {

constexpr char kThinkingStart[] = "<think>", kThinkingEnd[] = "</think>";
constexpr size_t kOpeningTokens = 16;  // Enough of a prompt's end to hold "<think>" and the white space after it.

bool holds_answer(const edgeling_request& request) { return request.messages && request.message_count > 2; }

}  // namespace

Generation::Generation(LanguageModel& language)
    : edgeling_generation{},
      language_(language),
      sampler_(language.memory),
      answer_(language.tokenizer, language.memory),
      prompt_(language.memory),
      stop_tokens_(language.memory),
      sequence_(language.memory),
      image_(language.memory),
      marked_(language.memory) {
  stop_token = -1;
}

Status Generation::open(LanguageModel& language, const edgeling_request& request, edgeling_generation*& result,
                        Message& message) {
  void* place = language.memory.block(sizeof(Generation));
  if (!place) return language.memory.report(message);
  Generation* generation = new (place) Generation(language);
  const Status status = generation->begin(request, message);
  if (status == kOk) {
    result = generation;
  } else {
    generation->close();
  }
  return status;
}

void Generation::close() {
  Memory& memory = language_.memory;
  this->~Generation();
  memory.release(this);
}

Status Generation::begin(const edgeling_request& request, Message& message) {
  if (request.struct_size < sizeof request) {
    return message.set(EDGELING_ERROR_INPUT, "the request's struct_size is {}. Set it to sizeof(edgeling_request).",
                       request.struct_size);
  }
  EL_TRY(sampler_.start(request.sampling, request.seed, message));
  EL_TRY(read_reuse(request, message));
  EL_TRY(read_stops(request, message));
  EL_TRY(read_prompt(language_, request, prompt_, image_, message));

  const LanguageRecord& record = language_.record;
  bool filled = record.source_context || sequence_.append(prompt_.data(), prompt_.size());
  for (size_t i = 0; i < record.decoder_start.size; ++i) {
    filled = filled && sequence_.push(static_cast<int32_t>(record.decoder_start[i]));
  }
  if (!filled) return language_.memory.report(message);
  answer_start_ = sequence_.size();
  if (image_.exists()) {
    if (!marked_.append(prompt_.data(), prompt_.size())) return language_.memory.report(message);
    EL_TRY(image_.mark(record.vision, marked_, message));
  }

  if (record.has_native_tokenizer) {
    const bool continues_prompt = !request.is_chat && !request.messages && !record.source_context;
    EL_TRY(answer_.start({prompt_.data(), continues_prompt ? prompt_.size() : 0},
                         {request.stop_texts, request.stop_text_count}, message));
  }
  ending = reached_limit();
  publish();
  return kOk;
}

Status Generation::read_reuse(const edgeling_request& request, Message& message) {
  if (request.reuse < 0 || request.reuse > EDGELING_REUSE_TEXT) {
    return message.set(EDGELING_ERROR_INPUT, "reuse is {}. Give an edgeling_reuse.", request.reuse);
  }
  forgets_cache_ = request.reuse == EDGELING_REUSE_NOTHING;
  if (request.reuse >= EDGELING_REUSE_TOKENS || holds_answer(request)) kept_ = Kept::kEveryToken;
  return kOk;
}

Status Generation::read_stops(const edgeling_request& request, Message& message) {
  if (request.max_tokens < -1) {
    return message.set(EDGELING_ERROR_INPUT, "max_tokens is {}. Give a count, or 0 to go on to a full context.",
                       request.max_tokens);
  }
  most_tokens_ = request.max_tokens ? static_cast<uint64_t>(max<int64_t>(request.max_tokens, 0)) : UINT64_MAX;
  if ((request.stop_token_count && !request.stop_tokens) || (request.stop_text_count && !request.stop_texts)) {
    return message.set(EDGELING_ERROR_INPUT, "stop_tokens or stop_texts is NULL, but its count is not 0. Set both.");
  }
  if (request.stop_text_count) EL_TRY(require_tokenizer(language_.record, message));

  const Span<const int32_t> given{request.stop_tokens, request.stop_token_count};
  EL_TRY(check_tokens(given, language_.feeder.vocabulary, "the list of stop tokens", message));
  bool filled = stop_tokens_.append(given.data, given.size);
  const flat::Vector<int64_t> own = language_.record.stop_tokens;
  for (size_t i = 0; i < own.size && !request.ignore_eos; ++i) {
    filled = filled && stop_tokens_.push(static_cast<int32_t>(own[i]));
  }
  return filled ? kOk : language_.memory.report(message);
}

Status Generation::next(Message& message) {
  const Status status = ending ? kOk : step(message);
  if (status != kOk) ending = EDGELING_ENDED_BY_ERROR;
  publish();
  return status;
}

// The model is told only during this generation's own step, since it may be running another's.
void Generation::cancel() {
  __atomic_store_n(&is_cancelled_, true, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&is_running_, __ATOMIC_SEQ_CST)) edgeling_cancel(language_.model);
}

Status Generation::step(Message& message) {
  int32_t token = 0;
  __atomic_store_n(&is_running_, true, __ATOMIC_SEQ_CST);
  const Status status = __atomic_load_n(&is_cancelled_, __ATOMIC_SEQ_CST) ? EDGELING_CANCELLED : choose(token, message);
  __atomic_store_n(&is_running_, false, __ATOMIC_SEQ_CST);
  if (status == EDGELING_CANCELLED) return end(EDGELING_ENDED_BY_CANCEL, message);
  EL_TRY(status);

  for (const int32_t stop : stop_tokens_) {
    if (token != stop) continue;
    stop_token = token;
    return end(EDGELING_ENDED_AT_STOP_TOKEN, message);
  }
  if (!sequence_.push(token) || (image_.exists() && !marked_.push(token))) return language_.memory.report(message);
  if (language_.record.has_native_tokenizer) EL_TRY(answer_.add(token, message));
  const edgeling_ending cause = answer_.has_stopped() ? EDGELING_ENDED_AT_STOP_TEXT : reached_limit();
  return cause ? end(cause, message) : kOk;
}

Status Generation::choose(int32_t& token, Message& message) {
  const bool is_first = sequence_.size() == answer_start_;
  if (is_first && forgets_cache_) language_.feeder.forget();
  const Span<const int32_t> so_far{sequence_.data(), sequence_.size()};
  Span<const float> logits;
  const Span<const int32_t> fed{image_.exists() ? marked_.data() : so_far.data, so_far.size};
  EL_TRY(language_.predict({prompt_.data(), prompt_.size()}, image_, fed, kept_, &is_cancelled_, logits, message));
  if (is_first && !language_.record.source_context) reused_token_count = language_.feeder.reused;

  const Status status = sampler_.choose(logits, so_far, token, message);
  if (status == kOk) {
    language_.last_choice = {token, true};
  } else {
    language_.feeder.reset();
  }
  return status;
}

edgeling_ending Generation::reached_limit() const {
  if (sequence_.size() >= language_.record.context) return EDGELING_ENDED_AT_FULL_CONTEXT;
  return sequence_.size() - answer_start_ >= most_tokens_ ? EDGELING_ENDED_AT_MAX_TOKENS : EDGELING_NOT_ENDED;
}

Status Generation::end(edgeling_ending cause, Message& message) {
  ending = cause;
  if (!language_.record.has_native_tokenizer) return kOk;
  EL_TRY(answer_.finish(message));
  if (answer_.has_stopped()) ending = EDGELING_ENDED_AT_STOP_TEXT;
  return check_thinking(message);
}

// Some chat templates open the thinking themselves. The marks may be special tokens, which the answer's text lacks.
Status Generation::check_thinking(Message& message) {
  Tokenizer& tokenizer = language_.tokenizer;
  List<char> decoded(language_.memory);
  const int32_t* answer = sequence_.data() + answer_start_;
  const size_t opening = min(answer_start_, kOpeningTokens);
  EL_TRY(tokenizer.decode({answer - opening, opening}, false, decoded, message));
  const bool opened_by_prompt = ends_with(trim_end(view_of(decoded)), kThinkingStart);

  EL_TRY(tokenizer.decode({answer, sequence_.size() - answer_start_}, false, decoded, message));
  const Text since_end = after_last(view_of(decoded), kThinkingEnd);
  const bool never_ended = since_end.size == decoded.size();
  unfinished_thinking = (opened_by_prompt && never_ended) || find_first(since_end, kThinkingStart) != kNowhere;
  return kOk;
}

void Generation::publish() {
  const Text shown = answer_.shown();
  piece = shown.data + text_size;
  piece_size = shown.size - text_size;
  text = shown.data;
  text_size = shown.size;
  tokens = sequence_.data() + answer_start_;
  token_count = sequence_.size() - answer_start_;
  prompt_tokens = prompt_.data();
  prompt_token_count = prompt_.size();
}

}  // namespace edgeling::tasks
