#include "runner/generation_request.h"

#include <ctype.h>

namespace edgeling::runner {
namespace {

Text read_text(const char* path, MappedFile& file) {
  file.open(path, Blame::kInput);
  const Bytes bytes = text_of(file, path);
  return bytes.size ? Text(reinterpret_cast<const char*>(bytes.data), bytes.size) : Text();
}

// The line end that an editor puts last is no part of a prompt.
Text without_last_line_end(Text text) {
  if (!text.size || text.data[text.size - 1] != '\n') return text;
  const size_t size = text.size - (text.size > 1 && text.data[text.size - 2] == '\r' ? 2 : 1);
  return size ? Text(text.data, size) : Text();
}

// Text, or the list of ids.
Text given_prompt(const GenerationOptions& options, MappedFile& file) {
  if (options.prompt_file) return without_last_line_end(read_text(options.prompt_file, file));
  if (options.prompt) return options.prompt;
  return *options.tokens == '@' ? read_text(options.tokens + 1, file) : Text(options.tokens);
}

// Counts the ids, which commas or spaces separate, and stores as many as fit.
size_t read_tokens(const char* option, Text text, size_t vocabulary, const Array<int32_t>& tokens) {
  const auto letter = [&](size_t i) { return static_cast<unsigned char>(text.data[i]); };
  const auto separates = [&](size_t i) { return letter(i) == ',' || isspace(letter(i)); };
  size_t count = 0;
  for (size_t i = 0; i < text.size; ++i) {
    if (separates(i)) continue;
    uint64_t token = 0;
    for (; i < text.size && !separates(i); ++i) {
      if (!isdigit(letter(i)) || (token = token * 10 + (letter(i) - '0')) >= vocabulary) {
        refuse(Blame::kInput, "item %zu of %s is not a token id. Give whole numbers from 0 to %zu.", count + 1, option,
               vocabulary - 1);
      }
    }
    if (count < tokens.size) tokens[count] = static_cast<int32_t>(token);
    ++count;
  }
  return count;
}

}  // namespace

// Ids beyond the context are counted but not stored. The runtime refuses such a prompt by its count.
GenerationRequest::GenerationRequest(const GenerationOptions& options, const edgeling_language_info& language)
    : prompt_(given_prompt(options, prompt_file_)),
      tokens_(min(prompt_.size + 1, max(language.context, language.source_context))),
      stop_tokens_(strlen(options.stop_tokens)),
      stop_files_(options.stop_count),
      stop_texts_(options.stop_count) {
  request.struct_size = sizeof request;
  set_prompt(options, language.vocabulary);
  set_stops(options, language.vocabulary);
  set_sampling(options, language.recommended);
}

void GenerationRequest::set_prompt(const GenerationOptions& options, size_t vocabulary) {
  request.is_chat = options.chat;
  if (options.image) {
    image_ = read_image(options.image, image_file_);
    request.image = &image_;
  }
  if (options.tokens) {
    request.tokens = tokens_.data;
    request.token_count = read_tokens("--tokens", prompt_, vocabulary, tokens_);
  } else if (options.chat) {
    if (options.system) messages_[request.message_count++] = {"system", {options.system, 0}};
    messages_[request.message_count++] = {"user", {prompt_.data, prompt_.size}};
    request.messages = messages_;
    if (options.thinking) request.thinking = *options.thinking ? EDGELING_THINKING_ON : EDGELING_THINKING_OFF;
  } else {
    request.text = {prompt_.data, prompt_.size};
  }
}

void GenerationRequest::set_stops(const GenerationOptions& options, size_t vocabulary) {
  request.max_tokens = options.max_tokens ? static_cast<int64_t>(min<uint64_t>(options.max_tokens, INT64_MAX)) : -1;
  request.ignore_eos = options.ignore_eos;
  request.stop_tokens = stop_tokens_.data;
  request.stop_token_count = read_tokens("--stop-tokens", options.stop_tokens, vocabulary, stop_tokens_);
  for (size_t i = 0; i < options.stop_count; ++i) {
    const StopOption stop = options.stops[i];
    const Text text = stop.is_file ? read_text(stop.word, stop_files_[i]) : Text(stop.word);
    stop_texts_[i] = {text.data, text.size};
  }
  request.stop_texts = stop_texts_.data;
  request.stop_text_count = stop_texts_.size;
}

void GenerationRequest::set_sampling(const GenerationOptions& options, const edgeling_sampling* recommended) {
  if (options.recommended && !recommended) {
    printf("warning: the model's makers recommend no sampling settings, so --recommended changes nothing.\n");
  }
  const edgeling_sampling base = options.recommended && recommended ? *recommended : edgeling_sampling{};
  sampling_.struct_size = sizeof sampling_;
  sampling_.repetition_penalty = options.repetition_penalty.value_or(base.repetition_penalty);
  sampling_.temperature = options.temperature.value_or(base.temperature);
  sampling_.top_k = options.top_k.value_or(base.top_k);
  sampling_.top_p = options.top_p.value_or(base.top_p);
  sampling_.min_p = options.min_p.value_or(base.min_p);
  request.sampling = &sampling_;
  request.seed = options.seed;
}

}  // namespace edgeling::runner
