// Feeds a text to a method `(tokens, start) -> logits`, and remembers which tokens the model's cache holds.
#pragma once

#include "tasks/list.h"

namespace edgeling::tasks {

// How much of the cache is kept, where a text begins as the last one did.
enum class Kept {
  kWholeCalls,  // Only what whole calls have fed. A row's rounding can depend on the other rows of its call.
  kEveryToken
};

class TokenFeeder {
 public:
  explicit TokenFeeder(Memory& memory) : memory_(memory), cached_(memory), starts_call_(memory), wide_(memory) {}

  // With `appends_only`, a call must start at 0 or where the last one ended.
  Status open(edgeling_model* model, const char* method, bool appends_only, Message& message);

  // Gives the logits of the token after the text, which is not empty. They last until the model's next call.
  // A negative token stands for a part of an image, and the model is given -1 - its position.
  // The status is EDGELING_CANCELLED if edgeling_cancel came during a call, or if `*cancelled` is set between two.
  Status feed(Span<const int32_t> text, Kept kept, const bool* cancelled, Span<const float>& logits, Message& message);

  // Runs a method `(tokens)` whose results stay in the model's state. The decoder's cache is then of no use.
  Status encode(size_t method, Span<const int32_t> source, Message& message);

  // Runs any method whose results stay in the model's state.
  Status run_into_state(size_t method, Span<const edgeling_value> inputs, const bool* cancelled, Message& message);

  // How many of the text's tokens `feed` would find in the cache.
  size_t reusable(Span<const int32_t> text, Kept kept) const;

  // The next text is fed from its start. Call it when the model's state has been changed otherwise.
  void forget() { cached_.clear(); }
  // Also resets the model, for a state that may hold a NaN, which would pass through attention's mask.
  void reset();

  Span<const int32_t> cached() const { return {cached_.data(), cached_.size()}; }

  size_t vocabulary = 0;
  size_t reused = 0;  // The tokens of the last text that were not fed again.

 private:
  Status append(Span<const int32_t> tokens, edgeling_value& logits, Message& message);
  bool widen(Span<const int32_t> tokens, size_t start, edgeling_value& tensor);
  Status run(size_t method, Span<const edgeling_value> inputs, Span<edgeling_value> outputs, Message& message);

  Memory& memory_;
  edgeling_model* model_ = nullptr;
  size_t method_ = 0;
  size_t chunk_ = 0;  // The most tokens in one call.
  bool appends_only_ = false;
  List<int32_t> cached_;
  List<bool> starts_call_;  // For each cached token, whether it was the first of its call.
  List<int64_t> wide_;
};

// Whether this is a tensor of one row that is not empty.
bool is_row(const edgeling_value& value, edgeling_dtype dtype);

Status refuse_language_method(Message& message);

}  // namespace edgeling::tasks
