#include "tasks/generation/token_feeder.h"

#include "core/supervision.h"

namespace edgeling::tasks {
namespace {

bool is_raised(const bool* flag) { return flag && __atomic_load_n(flag, __ATOMIC_RELAXED); }

// A call that has begun to write the cache may finish in spite of edgeling_cancel. The calls after it must not start.
Status heed_cancel(edgeling_model& model, const bool* cancelled, Message& message) {
  if (!is_raised(&hosted(model).cancelled) && !is_raised(cancelled)) return kOk;
  return message.set(EDGELING_CANCELLED, "the call was cancelled.");
}

}  // namespace

bool is_row(const edgeling_value& value, edgeling_dtype dtype) {
  return value.kind == EDGELING_KIND_TENSOR && value.dtype == dtype && value.rank == 2 && value.sizes[0] == 1 &&
         value.sizes[1] > 0 && value.sizes[1] <= INT32_MAX;
}

Status refuse_language_method(Message& message) {
  return message.set(EDGELING_ERROR_PROGRAM,
                     "the file is damaged: its method is not a language model's. Export or copy it again.");
}

Status TokenFeeder::open(edgeling_model* model, const char* method, bool appends_only, Message& message) {
  edgeling_method_info info;
  edgeling_port_info tokens, start, logits;
  const bool is_described =
      !edgeling_find_method(model, method, &method_, nullptr) && !edgeling_describe_method(model, method_, &info) &&
      !edgeling_describe_input(model, method_, 0, &tokens) && !edgeling_describe_input(model, method_, 1, &start) &&
      !edgeling_describe_output(model, method_, 0, &logits);
  if (!is_described || info.input_count != 2 || info.output_count != 1 || !is_row(tokens.value, EDGELING_INT64) ||
      start.value.dtype != EDGELING_INT64 || !is_row(logits.value, EDGELING_FLOAT32)) {
    return refuse_language_method(message);
  }
  model_ = model;
  appends_only_ = appends_only;
  chunk_ = static_cast<size_t>(tokens.value.sizes[1]);
  vocabulary = static_cast<size_t>(logits.value.sizes[1]);
  return kOk;
}

Status TokenFeeder::feed(Span<const int32_t> text, Kept kept, const bool* cancelled, Span<const float>& logits,
                         Message& message) {
  reused = reusable(text, kept);
  cached_.shrink(reused);
  edgeling_value result{};
  for (size_t at = reused; at < text.size; at += chunk_) {
    EL_TRY(append({text.data + at, min(chunk_, text.size - at)}, result, message));
    EL_TRY(heed_cancel(*model_, cancelled, message));
  }
  if (!is_row(result, EDGELING_FLOAT32) || static_cast<size_t>(result.sizes[1]) != vocabulary) {
    return refuse_language_method(message);
  }
  logits = {static_cast<const float*>(result.data), vocabulary};
  return kOk;
}

// The text's last token is always fed, since only a call gives logits.
size_t TokenFeeder::reusable(Span<const int32_t> text, Kept kept) const {
  const size_t most = min(cached_.size(), text.size - 1);
  size_t equal = 0;
  while (equal < most && cached_[equal] == text[equal]) ++equal;
  if (equal == cached_.size()) return equal;
  if (appends_only_) return 0;
  while (kept == Kept::kWholeCalls && !starts_call_[equal]) --equal;
  return equal;
}

Status TokenFeeder::append(Span<const int32_t> tokens, edgeling_value& logits, Message& message) {
  const size_t first = cached_.size(), end = first + tokens.size;
  int64_t start = static_cast<int64_t>(first);
  edgeling_value inputs[2] = {{}, {EDGELING_KIND_TENSOR, EDGELING_INT64, 1, {1}, nullptr, &start, 0, 0, 0}};
  if (!widen(tokens, first, inputs[0]) || !cached_.reserve(end) || !starts_call_.resize(end))
    return memory_.report(message);
  logits = {};
  EL_TRY(run(method_, {inputs, 2}, {&logits, 1}, message));
  for (size_t i = first; i < end; ++i) starts_call_[i] = i == first;
  return cached_.append(tokens.data, tokens.size) ? kOk : memory_.report(message);
}

Status TokenFeeder::encode(size_t method, Span<const int32_t> source, Message& message) {
  forget();
  edgeling_value tokens;
  if (!widen(source, 0, tokens)) return memory_.report(message);
  return run_into_state(method, {&tokens, 1}, nullptr, message);
}

Status TokenFeeder::run_into_state(size_t method, Span<const edgeling_value> inputs, const bool* cancelled,
                                   Message& message) {
  edgeling_method_info info;
  edgeling_describe_method(model_, method, &info);
  List<edgeling_value> outputs(memory_);
  if (!outputs.assign(info.output_count, {})) return memory_.report(message);
  EL_TRY(run(method, inputs, {outputs.data(), outputs.size()}, message));
  return heed_cancel(*model_, cancelled, message);
}

bool TokenFeeder::widen(Span<const int32_t> tokens, size_t start, edgeling_value& tensor) {
  if (!wide_.resize(tokens.size)) return false;
  for (size_t i = 0; i < tokens.size; ++i) wide_[i] = tokens[i] < 0 ? -1 - static_cast<int64_t>(start + i) : tokens[i];
  tensor = {EDGELING_KIND_TENSOR, EDGELING_INT64, 2, {1}, nullptr, wide_.data(), 0, 0, 0};
  tensor.sizes[1] = static_cast<int64_t>(tokens.size);
  return true;
}

Status TokenFeeder::run(size_t method, Span<const edgeling_value> inputs, Span<edgeling_value> outputs,
                        Message& message) {
  edgeling_error error;
  const Status status = edgeling_run(model_, method, inputs.data, inputs.size, outputs.data, outputs.size, &error);
  if (status == kOk) return kOk;
  const bool is_state_intact = status == EDGELING_CANCELLED && !hosted(*model_).half_updated;
  if (!is_state_intact) reset();
  return message.set(status, "{}", error.message);
}

void TokenFeeder::reset() {
  forget();
  edgeling_reset(model_);
}

}  // namespace edgeling::tasks
