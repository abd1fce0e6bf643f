// What the generations of one model share: its record, its tokenizer, its cache, and their memory.
#pragma once

#include "tasks/generation/language_record.h"
#include "tasks/generation/prompt_image.h"
#include "tasks/tokenizer/tokenizer.h"

namespace edgeling::tasks {

class LanguageModel {
 public:
  static constexpr char kRecordKey[] = "edgeling.language";

  // Null if that fails. It borrows the model. Of the options, it reads the allocator and the memory limit.
  static LanguageModel* open(edgeling_model* model, const edgeling_options* options, Status& status, Message& message);
  // Frees its generations too, and does not touch the model.
  void close();

  // The logits of the token after the text. `source` is what an encoder-decoder model's encoder reads.
  Status predict(Span<const int32_t> source, const PromptImage& image, Span<const int32_t> text, Kept kept,
                 const bool* cancelled, Span<const float>& logits, Message& message);

  // The text that was fed last, with the token that was chosen to follow it.
  [[nodiscard]] bool copy_last_text(List<int32_t>& text) const;

  edgeling_model* const model;
  Memory memory;
  LanguageRecord record;
  edgeling_language_info info{};
  Tokenizer tokenizer;
  TokenFeeder feeder;
  Optional<int32_t> last_choice;

 private:
  LanguageModel(edgeling_model* borrowed, const edgeling_allocator& allocator, uint64_t limit);

  Status load(Message& message);
  Status find_encoder(Message& message);

  edgeling_allocator allocator_;
  size_t encoder_ = 0;     // The method `encode` or `see`.
  List<int32_t> encoded_;  // The source whose keys and values the model holds, if its cache holds anything.
};

// Empty if the file has none.
Bytes named_data(const edgeling_model* model, const char* key);

}  // namespace edgeling::tasks
