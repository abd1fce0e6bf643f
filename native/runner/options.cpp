#include "runner/options.h"

#include <errno.h>
#include <stdio.h>

#include "runner/refusal.h"

namespace edgeling::runner {
namespace {

constexpr char kUsage[] = R"(Usage: edgeling-run FILE [OPTION]...

Runs a .pte file or its task, verifies the test cases of a .bpte file, or generates text with a language model.

  --inputs LIST       A text file with a line for each case, and on it a raw file for each input.
                      Without it, a .pte file runs once on tensors of ones.
  --output DIR        Where output_<case>_<n>.raw and report.json go. The default with --inputs is '.'.
  --method NAME       The method to call. The default is forward, or the only one.
  --threads N         The default is one per performance core, at most 8.
  --runs N|auto       Time N more calls of each case, or a second's worth.
  --profile           Time each instruction too, for report.json.
  --observe           Write each instruction's results as result_<case>_<instruction>_<n>.raw.
  --min-sqnr DB       What a bundle's outputs must reach, in place of its own tolerances.
  --plugin LIBRARY    Load kernels or a delegate. May be repeated.
  --option KEY=VALUE  An option for a delegate. May be repeated.
  --memory-limit N    Refuse a program that needs over N bytes. The default is 16 GiB.
  --watchdog SECONDS  Give up on a step that takes longer, and print an empty line each second.
  --version

  --image FILE:[H,W,C]   Give the file's task raw bytes of RGB, RGBA or grey.
  --threshold SCORE      For a detector. The default is 0.5.
  --text TEXT            Give it this UTF-8, or with --text-file FILE a file's.
  --pair-file FILE       A second text, for a classifier that compares two.
  --truncate             Cut a text that is too long for the model.
  --audio FILE:[N,C]     Give it N frames of C raw float32 samples, with --rate N frames a second.
  --language CODE        For Whisper, what is spoken. The default is to detect it.
  --translate            For Whisper, write an English translation.
  --task                 Each line of --inputs has such options, and not tensors.

  --prompt TEXT           Continue this UTF-8, or with --prompt-file FILE a file's, and print text.
  --tokens IDS            Continue these token ids, as 1,2,3, or those in a file, as @FILE, and print ids.
  --chat                  The prompt is a user's message. Tokens are a conversation that is laid out already.
  --image FILE:[H,W,C]    For a model that sees. A text is then a user's message about it.
  --system TEXT           With --chat, the system message.
  --thinking on|off       With --chat, the template's variable enable_thinking.
  --max-tokens N          The most new tokens. The default is 256.
  --temperature T         0, the default, takes the likeliest token, and more samples.
  --top-k K               Sample from the K likeliest tokens.
  --top-p P               Sample from the likeliest tokens that have this share.
  --min-p P               Sample from the tokens that are at least P times as likely as the likeliest.
  --repetition-penalty R  Above 1, the tokens so far become less likely.
  --recommended           Take the five settings above from the model's makers, unless they are given.
  --seed N                For sampling. The default is 0.
  --stop TEXT             End before this text, or with --stop-file FILE a file's. May be repeated.
  --stop-tokens IDS       End at these tokens too.
  --ignore-eos            Go on past the model's own stop tokens.

Exit codes: 0 done, 1 a check failed, 2 refused.
)";

edgeling_setting split_setting(char* text) {
  char* equals = strchr(text, '=');
  if (!equals) refuse(Blame::kInput, "--option is '%s'. Write it as KEY=VALUE.", text);
  *equals = 0;
  return {text, equals + 1, strlen(equals + 1)};
}

}  // namespace

uint64_t whole_number(const char* option, const char* text, uint64_t most, unsigned least) {
  char* end;
  errno = 0;
  const unsigned long long number = strtoull(text, &end, 10);
  if (*text < '0' || *text > '9' || *end || errno || number < least || number > most) {
    refuse(Blame::kInput, "%s is '%s'. Give a number from %u to %llu.", option, text, least,
           static_cast<unsigned long long>(most));
  }
  return number;
}

double real_number(const char* option, const char* text) {
  char* end;
  const double number = strtod(text, &end);
  if (end == text || *end || number != number) refuse(Blame::kInput, "%s is '%s'. Give a number.", option, text);
  return number;
}

Options parse_options(Span<char*> words) {
  Options options;
  const char* for_generation = nullptr;
  for (size_t i = 1; i < words.size; ++i) {
    const char* name = words[i];
    const Text word = name;
    const auto value = [&] {
      if (++i == words.size) refuse(Blame::kInput, "%s needs a value. See --help.", name);
      return words[i];
    };
    if (word == "--help" || word == "-h") {
      fputs(kUsage, stdout);
      exit(0);
    } else if (word == "--version") {
      printf("edgeling-run %s\n", edgeling_version());
      exit(0);
    } else if (word == "--inputs") {
      options.inputs = value();
    } else if (word == "--output") {
      options.output = value();
    } else if (word == "--method") {
      options.method = value();
    } else if (word == "--threads") {
      options.threads = whole_number(name, value(), 256);
    } else if (word == "--runs") {
      const char* runs = value();
      options.runs = Text(runs) == "auto" ? kAutomaticRuns : whole_number(name, runs, 100000000);
    } else if (word == "--profile") {
      options.profile = true;
    } else if (word == "--observe") {
      options.observe = true;
    } else if (word == "--min-sqnr") {
      options.min_sqnr = {real_number(name, value()), true};
    } else if (word == "--plugin") {
      if (options.plugin_count == kMostPlugins) refuse(Blame::kInput, "give at most %zu plug-ins.", kMostPlugins);
      options.plugins[options.plugin_count++] = value();
    } else if (word == "--option") {
      if (options.setting_count == kMostSettings) refuse(Blame::kInput, "give at most %zu options.", kMostSettings);
      options.settings[options.setting_count++] = split_setting(value());
    } else if (word == "--memory-limit") {
      options.memory_limit = whole_number(name, value(), UINT64_MAX);
    } else if (word == "--watchdog") {
      options.watchdog = whole_number(name, value(), 10000000);
    } else if (word == "--task" || parse_task_option(word, value, options.task)) {
      options.runs_task = true;
    } else if (set_generation_flag(word, options.generation)) {
      for_generation = name;
    } else if (takes_generation_value(word)) {
      set_generation_option(name, value(), options.generation);
      for_generation = name;
    } else if (word.starts_with("-") || options.file) {
      refuse(Blame::kInput, "'%s' is not an option. See --help.", name);
    } else {
      options.file = name;
    }
  }
  if (!options.file) refuse(Blame::kInput, "no file was given. Name a .pte or .bpte file, or see --help.");
  if (options.profile && !options.runs) options.runs = kAutomaticRuns;
  if (options.generation.has_prompt() && options.task.image && options.task.input_count() == 1) {
    options.generation.image = options.task.image;
    options.generation.chat |= !options.generation.tokens;
    options.runs_task = false;
  }
  if (for_generation) check_generation_options(for_generation, options.generation);
  if (for_generation && (options.inputs || options.runs || options.observe)) {
    refuse(Blame::kInput, "generating takes no --inputs, --runs, --profile or --observe. Choose one.");
  }
  if (for_generation && options.method && Text(options.method) != "forward") {
    refuse(Blame::kInput, "generating calls the language model's own methods. Leave out --method.");
  }
  if (options.runs_task && (for_generation || options.runs || options.observe || options.method)) {
    refuse(Blame::kInput,
           "a task takes no --prompt, --tokens, --runs, --profile, --observe or --method. Leave them out.");
  }
  if (!options.output && (options.inputs || options.profile || options.observe)) options.output = ".";
  return options;
}

}  // namespace edgeling::runner
