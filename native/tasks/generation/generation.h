// One answer, token by token. Its base is what the C header shows of it.
#pragma once

#include "tasks/generation/answer_text.h"
#include "tasks/generation/language_model.h"
#include "tasks/generation/token_sampler.h"

namespace edgeling::tasks {

class Generation : public edgeling_generation {
 public:
  // It lies in the language model's memory.
  static Status open(LanguageModel& language, const edgeling_request& request, edgeling_generation*& result,
                     Message& message);
  void close();

  Status next(Message& message);
  void cancel();

 private:
  explicit Generation(LanguageModel& language);

  Status begin(const edgeling_request& request, Message& message);
  Status read_reuse(const edgeling_request& request, Message& message);
  Status read_stops(const edgeling_request& request, Message& message);
  Status step(Message& message);
  Status choose(int32_t& token, Message& message);
  Status end(edgeling_ending cause, Message& message);
  edgeling_ending reached_limit() const;
  Status check_thinking(Message& message);
  void publish();

  LanguageModel& language_;
  TokenSampler sampler_;
  AnswerText answer_;
  List<int32_t> prompt_, stop_tokens_;
  List<int32_t> sequence_;  // What the decoder reads: the prompt, or its own first tokens, and then the answer.
  PromptImage image_;
  List<int32_t> marked_;  // With an image, the sequence as `PromptImage::mark` gives it.
  size_t answer_start_ = 0;
  uint64_t most_tokens_ = 0;
  Kept kept_ = Kept::kWholeCalls;
  bool forgets_cache_ = false;
  bool is_cancelled_ = false, is_running_ = false;  // Other threads use these two.
};

}  // namespace edgeling::tasks
