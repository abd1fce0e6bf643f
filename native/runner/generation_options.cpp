#include "runner/generation_options.h"

#include <float.h>

#include "runner/options.h"
#include "runner/refusal.h"

namespace edgeling::runner {
namespace {

Optional<double> number_within(const char* name, const char* value, double least, double most, const char* wanted) {
  const double number = real_number(name, value);
  if (number < least || number > most) refuse(Blame::kInput, "%s is %g. Give %s.", name, number, wanted);
  return {number, true};
}

void add_stop(StopOption stop, GenerationOptions& options) {
  if (options.stop_count == kMostStopTexts) refuse(Blame::kInput, "give at most %zu stop texts.", kMostStopTexts);
  options.stops[options.stop_count++] = stop;
}

}  // namespace

bool set_generation_flag(Text word, GenerationOptions& options) {
  if (word == "--chat") return options.chat = true;
  if (word == "--ignore-eos") return options.ignore_eos = true;
  if (word == "--recommended") return options.recommended = true;
  return false;
}

bool takes_generation_value(Text word) {
  constexpr const char* kNames[] = {
      "--tokens",     "--prompt", "--prompt-file", "--system",      "--thinking",
      "--max-tokens", "--stop",   "--stop-file",   "--stop-tokens", "--temperature",
      "--top-k",      "--top-p",  "--min-p",       "--seed",        "--repetition-penalty"};
  for (const char* name : kNames) {
    if (word == name) return true;
  }
  return false;
}

void set_generation_option(const char* name, const char* value, GenerationOptions& options) {
  const Text word = name;
  if (word == "--tokens") {
    options.tokens = value;
  } else if (word == "--prompt") {
    options.prompt = value;
  } else if (word == "--prompt-file") {
    options.prompt_file = value;
  } else if (word == "--system") {
    options.system = value;
  } else if (word == "--thinking") {
    if (Text(value) != "on" && Text(value) != "off") refuse(Blame::kInput, "%s is '%s'. Give on or off.", name, value);
    options.thinking = {Text(value) == "on", true};
  } else if (word == "--max-tokens") {
    options.max_tokens = whole_number(name, value, UINT64_MAX, 0);
  } else if (word == "--stop" || word == "--stop-file") {
    add_stop({value, word == "--stop-file"}, options);
  } else if (word == "--stop-tokens") {
    options.stop_tokens = value;
  } else if (word == "--temperature") {
    options.temperature = number_within(name, value, 0, DBL_MAX, "a finite number, 0 or more");
  } else if (word == "--top-k") {
    options.top_k = {static_cast<int32_t>(whole_number(name, value, INT32_MAX, 0)), true};
  } else if (word == "--top-p") {
    options.top_p = number_within(name, value, DBL_TRUE_MIN, 1, "a share above 0 and at most 1");
  } else if (word == "--min-p") {
    options.min_p = number_within(name, value, 0, 1, "a share from 0 to 1");
  } else if (word == "--repetition-penalty") {
    options.repetition_penalty = number_within(name, value, FLT_MIN, FLT_MAX, "1 for none, or a little more");
  } else {
    options.seed = whole_number(name, value, UINT64_MAX, 0);
  }
}

void check_generation_options(const char* given, const GenerationOptions& options) {
  if (!options.has_prompt()) {
    refuse(Blame::kInput, "%s is for generating. Give the prompt too, as --prompt TEXT or --tokens 1,2,3.", given);
  }
  if (!!options.tokens + !!options.prompt + !!options.prompt_file > 1) {
    refuse(Blame::kInput, "give the prompt in one way: as --prompt, --prompt-file or --tokens.");
  }
  if ((options.system || options.thinking) && (!options.chat || options.tokens)) {
    refuse(Blame::kInput, "--system and --thinking are for a chat message. Give --chat and --prompt too.");
  }
}

}  // namespace edgeling::runner
