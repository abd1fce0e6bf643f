#include "runner/generation.h"

#include "runner/generation_request.h"
#include "runner/system.h"
#include "runner/watchdog.h"

namespace edgeling::runner {
namespace {

constexpr uint64_t kMostTiles = 65;  // Of an image. Each takes a call of the model.

struct EndingWords {
  const char *for_report, *for_people;
};

// By edgeling_ending, from 1 on. The runner cancels nothing, and an error ends it.
constexpr EndingWords kEndings[] = {{"stop_token", "at a stop token"},
                                    {"stop_text", "at a stop text"},
                                    {"max_tokens", "after --max-tokens"},
                                    {"context_full", "at a full context"}};

// A model's words must not steer the terminal, so control characters are spelled out.
void print_words(Text text) {
  for (size_t i = 0; i < text.size; ++i) {
    const auto byte = [&](size_t at) { return static_cast<unsigned char>(text.data[at]); };
    const bool is_high_control = byte(i) == 0xC2 && byte(i + 1) < 0xA0;  // U+0080 to U+009F
    if (is_high_control) ++i;
    const bool is_low_control = (byte(i) < ' ' && byte(i) != '\n' && byte(i) != '\t') || byte(i) == 0x7F;
    printf(is_high_control || is_low_control ? "\\x%02x" : "%c", byte(i));
  }
}

void print_speed(size_t prompt, Span<const uint64_t> times) {
  if (!times.size) return;
  printf("prefill: %zu token(s) at %.1f a second\n", prompt,
         1e9 * static_cast<double>(prompt) / static_cast<double>(times[0]));
  double spent = 0;
  for (size_t i = 1; i < times.size; ++i) spent += static_cast<double>(times[i]);
  if (times.size == 1) return;
  printf("decode: %zu token(s) at %.1f a second\n", times.size - 1, 1e9 * static_cast<double>(times.size - 1) / spent);
}

void require(Status status, const edgeling_error& error) {
  if (status != kOk) refuse(status == EDGELING_ERROR_INPUT ? Blame::kInput : Blame::kProgram, "%s", error.message);
}

// The first step reads the whole prompt, in as many calls of the model as that takes.
uint64_t calls_for_prompt(const Session& session, size_t tokens) {
  edgeling_port_info port{};
  edgeling_describe_input(session.model, 0, 0, &port);
  return static_cast<uint64_t>(ceil_div(static_cast<int64_t>(tokens), max<int64_t>(port.value.sizes[1], 1)));
}

void write_tokens(Report& report, const char* key, Span<const int32_t> tokens, int32_t stop_token = -1) {
  report.print(R"("%s":[)", key);
  for (size_t i = 0; i < tokens.size; ++i) report.print("%s%ld", i ? "," : "", static_cast<long>(tokens[i]));
  if (stop_token >= 0) report.print("%s%ld", tokens.size ? "," : "", static_cast<long>(stop_token));
  report.print("],");
}

}  // namespace

void generate(Session& session, const GenerationOptions& options) {
  const edgeling_language_info& language = *edgeling_language_of(session.task());
  const GenerationRequest given(options, language);
  edgeling_generation* generation;
  edgeling_error error;
  require(edgeling_generate(session.task(), &given.request, &generation, &error), error);

  const Array<uint64_t> times(static_cast<size_t>(min<uint64_t>(options.max_tokens, language.context)));
  size_t steps = 0;
  feed_watchdog(calls_for_prompt(session, generation->prompt_token_count) + (options.image ? kMostTiles : 0));
  while (!generation->ending) {
    const uint64_t start = now();
    const Status status = edgeling_generation_next(generation, &error);
    times[steps] = now() - start;
    session.require_unchanged_file();
    require(status, error);
    feed_watchdog();
    if (!options.tokens) {
      print_words({generation->piece, generation->piece_size});
    } else if (steps < generation->token_count) {
      printf("%s%ld", steps ? "," : "", static_cast<long>(generation->tokens[steps]));
    }
    fflush(stdout);
    ++steps;
  }
  printf("\nended %s%s\n", kEndings[generation->ending - 1].for_people,
         generation->unfinished_thinking ? ", inside the model's thinking and before its answer" : "");
  print_speed(generation->prompt_token_count, {times.data, steps});
  session.finish(generation, {times.data, steps});
  edgeling_generation_free(generation);
}

void write_generation(Report& report, const edgeling_generation& generation, bool has_text,
                      Span<const uint64_t> step_nanoseconds) {
  write_tokens(report, "prompt_tokens", {generation.prompt_tokens, generation.prompt_token_count});
  write_tokens(report, "tokens", {generation.tokens, generation.token_count}, generation.stop_token);
  report.print(R"("token_ns":)");
  report.print_numbers(step_nanoseconds);
  report.print(generation.stop_token < 0 ? R"(,"stop_token":null)" : R"(,"stop_token":%ld)",
               static_cast<long>(generation.stop_token));
  report.print(R"(,"text":)");
  has_text ? report.print_text({generation.text, generation.text_size}) : report.print("null");
  report.print(R"(,"stop_reason":"%s","unfinished_thinking":%s,)", kEndings[generation.ending - 1].for_report,
               generation.unfinished_thinking ? "true" : "false");
  report.print("\n");
}

}  // namespace edgeling::runner
