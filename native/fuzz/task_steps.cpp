#include "fuzz/task_steps.h"

#include <stdlib.h>

#include "tasks/steps.h"

namespace edgeling {
namespace {

constexpr int kWidth = 10, kHeight = 6, kFrames = 300;
constexpr size_t kMostCalls = 64;

// A copy of named data, with an end of its own for the sanitizer to guard.
class Part {
 public:
  Part(const edgeling_model* model, const char* key) {
    const void* data = edgeling_named_data(model, key, &size_);
    if (!data) size_ = 0;
    copy_ = static_cast<uint8_t*>(malloc(size_));
    if (size_) memcpy(copy_, data, size_);
  }
  ~Part() { free(copy_); }

  Bytes bytes() const { return {copy_, size_}; }

 private:
  uint8_t* copy_;
  size_t size_ = 0;
};

// As an app would. Every item starts with its label or its text.
template <class Item>
void read_texts(const void* items, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    [[maybe_unused]] volatile size_t length = strlen(load_unaligned<const char*>(static_cast<const Item*>(items) + i));
  }
}

void read_answer(int32_t kind, tasks::Answer answer) {
  if (kind == EDGELING_TASK_DETECTION) {
    read_texts<edgeling_detection>(answer.items, answer.count);
  } else if (kind == EDGELING_TASK_SEGMENTATION) {
    const auto& found = *static_cast<const edgeling_segmentation*>(answer.items);
    read_texts<edgeling_segment_info>(found.segments, found.segment_count);
  } else if (kind == EDGELING_TASK_TOKEN_CLASSIFICATION) {
    read_texts<edgeling_entity>(answer.items, answer.count);
  } else if (kind == EDGELING_TASK_CTC_SPEECH || kind == EDGELING_TASK_SPEECH) {
    const auto& said = *static_cast<const edgeling_transcript*>(answer.items);
    read_texts<edgeling_spoken>(said.segments, said.segment_count);
  } else if (kind != EDGELING_TASK_EMBEDDING) {
    read_texts<edgeling_class>(answer.items, answer.count);
  }
}

void ask(tasks::Steps& steps, const tasks::Request& request, Span<const edgeling_value> outputs) {
  edgeling_error error;
  Message message(&error);
  size_t call = 0;
  Status status = steps.begin(request, message);
  for (; status == kOk && call < kMostCalls && steps.method_of(call); ++call) {
    Span<const edgeling_value> inputs;
    status = steps.prepare(call, inputs, message);
    if (status == kOk) status = steps.take(outputs, message);
  }
  if (status != kOk && !error.message[0]) abort();  // Every refusal has its reason.
  if (status == kOk && !steps.method_of(call)) read_answer(steps.record().kind, steps.answer);
}

}  // namespace

void try_task(const edgeling_model* model, Span<const edgeling_value> outputs, const edgeling_options& options) {
  // The finishing program is left out: it is read by the loader, and could loop for ever.
  const Part record(model, "edgeling.task"), tokenizer(model, "edgeling.tokenizer");
  if (!record.bytes().size) return;
  Message ignored(nullptr);
  Status status;
  tasks::Steps* steps = tasks::Steps::open({record.bytes(), tokenizer.bytes(), {}}, &options, status, ignored);
  if (!steps) return;

  uint8_t bytes[2 * kFrames];
  for (size_t i = 0; i < sizeof bytes; ++i) bytes[i] = static_cast<uint8_t>(i * 37);
  edgeling_image image{};
  image.pixels = bytes;
  image.width = kWidth;
  image.height = kHeight;
  const edgeling_text text{"red fish and blue fish", 0, nullptr, 0, true};
  const edgeling_audio audio{bytes, kFrames, 8000, 1, EDGELING_INT16};
  ask(*steps, {&image, &text, &audio, -1}, outputs);
  const edgeling_speech_options speech{sizeof speech, "German", true};
  ask(*steps, {nullptr, nullptr, &audio, 0, &speech}, outputs);
  image.format = EDGELING_PIXELS_NV21;
  image.rotation = 90;
  ask(*steps, {&image, nullptr, nullptr, 0.5f}, outputs);
  steps->close();
}

}  // namespace edgeling
