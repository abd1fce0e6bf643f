#include "fuzz/generations.h"

#include <stdlib.h>

#include "tasks/generation/generation.h"

namespace edgeling {
namespace {

using namespace tasks;

constexpr int32_t kTokens[] = {0, 1, 2};
constexpr uint8_t kPixels[7 * 3 * 3] = {255, 0, 90};
constexpr edgeling_string kStops[] = {{"\u00e9\n", 0}};
constexpr edgeling_message kMessages[] = {{"system", {" S ", 0}},
                                          {"user", {"\u3000Q\n", 0}},
                                          {"assistant", {"<think>t</think>\n\nA", 0}},
                                          {"user", {"the fox", 0}}};

// Every refusal has its reason, and whatever the tables hold, an answer is valid UTF-8 with a zero byte after it.
void try_request(LanguageModel& language, edgeling_request request) {
  request.struct_size = sizeof request;
  request.max_tokens = 6;
  request.sampling = language.info.recommended;
  edgeling_error error;
  Message message(&error);
  edgeling_generation* generation = nullptr;
  Status status = Generation::open(language, request, generation, message);
  while (status == kOk && !generation->ending) {
    status = edgeling_generation_next(generation, &error);
    const Text piece(generation->piece, generation->piece_size);
    if (find_invalid_utf8(piece) != kNowhere || piece.data[piece.size]) abort();
  }
  if (status != kOk && !error.message[0]) abort();
  edgeling_generation_free(generation);
}

void try_each_prompt(LanguageModel& language) {
  edgeling_request ids{}, text{}, chat{};
  ids.tokens = kTokens;
  ids.token_count = 3;
  try_request(language, ids);

  edgeling_image image{};
  image.pixels = kPixels;
  image.width = 7;
  image.height = 3;
  ids.image = &image;
  try_request(language, ids);

  text.text = {"The f\u00f6x <think>", 0};
  text.stop_texts = kStops;
  text.stop_text_count = 1;
  text.reuse = EDGELING_REUSE_TEXT;
  try_request(language, text);

  for (chat.thinking = 0; chat.thinking <= EDGELING_THINKING_OFF; ++chat.thinking) {
    const size_t skipped = chat.thinking % 2;  // The system message.
    chat.messages = kMessages + skipped;
    chat.message_count = 4 - skipped;
    chat.reuse = EDGELING_REUSE_TEXT;
    try_request(language, chat);
  }
}

}  // namespace

void try_generations(edgeling_model* model, const edgeling_options& options) {
  if (!named_data(model, LanguageModel::kRecordKey).size) return;
  Status status;
  Message unheard(nullptr);
  LanguageModel* language = LanguageModel::open(model, &options, status, unheard);
  if (!language) return;
  // A program may loop for ever by its own jumps, so a long call is cancelled.
  edgeling_watch(model, [](void* watched) { edgeling_cancel(static_cast<edgeling_model*>(watched)); }, model);
  try_each_prompt(*language);
  edgeling_watch(model, nullptr, nullptr);
  language->close();
}

}  // namespace edgeling
