// A request's text, tokens or messages, with its image, as the tokens that the model reads.
#pragma once

#include "tasks/generation/language_model.h"

namespace edgeling::tasks {

// The tokens are in the vocabulary, they fit the context, and there is at least one.
Status read_prompt(LanguageModel& language, const edgeling_request& request, List<int32_t>& tokens, PromptImage& image,
                   Message& message);

// `name` is what an error calls the list.
Status check_tokens(Span<const int32_t> tokens, size_t vocabulary, const char* name, Message& message);

Status require_tokenizer(const LanguageRecord& record, Message& message);

}  // namespace edgeling::tasks
