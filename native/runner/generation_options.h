// What a language model is asked on the command line.
#pragma once

#include "core/base.h"

namespace edgeling::runner {

constexpr size_t kMostStopTexts = 256;

struct StopOption {
  const char* word;
  bool is_file;
};

struct GenerationOptions {
  // One of these three is the prompt.
  const char* tokens = nullptr;  // Ids, or @FILE.
  const char* prompt = nullptr;
  const char* prompt_file = nullptr;

  char* image = nullptr;  // A raw file with its shape.

  bool chat = false;
  const char* system = nullptr;
  Optional<bool> thinking;

  uint64_t max_tokens = 256;
  const char* stop_tokens = "";
  StopOption stops[kMostStopTexts] = {};
  size_t stop_count = 0;
  bool ignore_eos = false;

  Optional<double> temperature, top_p, min_p, repetition_penalty;
  Optional<int32_t> top_k;
  bool recommended = false;
  uint64_t seed = 0;

  bool has_prompt() const { return tokens || prompt || prompt_file; }
};

// Whether the word is one of generation's options that take no value.
bool set_generation_flag(Text word, GenerationOptions& options);

bool takes_generation_value(Text word);
void set_generation_option(const char* name, const char* value, GenerationOptions& options);

// Refuses options that do not go together. `given` is any that was given.
void check_generation_options(const char* given, const GenerationOptions& options);

}  // namespace edgeling::runner
