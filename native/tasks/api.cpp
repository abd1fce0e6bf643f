// The tasks' functions of edgeling_tasks.h.
#include "tasks/steps.h"

using namespace edgeling;
using namespace edgeling::tasks;

struct edgeling_task {
  edgeling_model* model;
  Steps* steps;  // This struct lies in their memory.
  size_t method;
  Span<edgeling_value> outputs;
};

namespace {

Bytes named_data(const edgeling_model* model, const char* key) {
  size_t size = 0;
  const void* data = edgeling_named_data(model, key, &size);
  return {static_cast<const uint8_t*>(data), data ? size : 0};
}

Status attach(edgeling_model* model, Steps& steps, edgeling_task** result, edgeling_error* error) {
  size_t method;
  EL_TRY(edgeling_find_method(model, "forward", &method, error));
  edgeling_method_info info;
  edgeling_describe_method(model, method, &info);
  edgeling_task* task = steps.memory().array<edgeling_task>(1);
  edgeling_value* outputs = steps.memory().array<edgeling_value>(info.output_count);
  Message message(error);
  if (!task || !outputs) return steps.memory().report(message);
  *task = {model, &steps, method, {outputs, info.output_count}};
  *result = task;
  return kOk;
}

// The task owns the model from here on. If there is none, the model is freed.
Status open_task(edgeling_model* model, const edgeling_options* options, edgeling_task** task, edgeling_error* error) {
  Message message(error);
  const Parts parts{named_data(model, "edgeling.task"), named_data(model, "edgeling.tokenizer"),
                    named_data(model, "edgeling.finish")};
  Status status = kOk;
  Steps* steps = nullptr;
  if (!parts.record.size) {
    status = message.set(
        EDGELING_ERROR_PROGRAM,
        "the file has no task, so it takes only tensors. Run it with edgeling_run, or export it again with a task.");
  } else if ((steps = Steps::open(parts, options, status, message))) {
    status = attach(model, *steps, task, error);
  }
  if (status == kOk) return kOk;
  if (steps) steps->close();
  edgeling_free(model);
  return status;
}

Status refuse_null(edgeling_error* error) {
  return Message(error).set(EDGELING_ERROR_INPUT, "an argument is NULL. Only the options and the error may be.");
}

Status run(edgeling_task& task, int32_t kind, const Request& request, edgeling_error* error) {
  Message message(error);
  Steps& steps = *task.steps;
  if (steps.record().kind != kind) {
    return message.set(EDGELING_ERROR_INPUT,
                       "the file {}, but this function {}. Call the one for its edgeling_task_kind.",
                       describe_task(steps.record().kind), describe_task(kind));
  }
  size_t calls = 0;
  EL_TRY(steps.begin(request, calls, message));
  for (size_t call = 0; call < calls; ++call) {
    Span<const edgeling_value> inputs;
    EL_TRY(steps.prepare(call, inputs, message));
    for (edgeling_value& output : task.outputs) output = {};
    edgeling_reset(task.model);
    EL_TRY(
        edgeling_run(task.model, task.method, inputs.data, inputs.size, task.outputs.data, task.outputs.size, error));
    EL_TRY(steps.take({task.outputs.data, task.outputs.size}, message));
  }
  return kOk;
}

// After a failure the answer is empty, so that a caller who does not look at the status reads nothing stale.
template <class Item>
Status answer(edgeling_task* task, int32_t kind, const Request& request, const Item** items, size_t* count,
              edgeling_error* error) {
  if (items) *items = nullptr;
  if (count) *count = 0;
  if (!task || !items || !count) return refuse_null(error);
  EL_TRY(run(*task, kind, request, error));
  *items = static_cast<const Item*>(task->steps->answer.items);
  *count = task->steps->answer.count;
  return kOk;
}

}  // namespace

edgeling_status edgeling_task_load_file(const char* path, const edgeling_options* options, edgeling_task** task,
                                        edgeling_error* error) {
  if (!task) return refuse_null(error);
  *task = nullptr;
  edgeling_model* model;
  EL_TRY(edgeling_load_file(path, options, &model, error));
  return open_task(model, options, task, error);
}

edgeling_status edgeling_task_load_memory(const void* bytes, size_t size, const edgeling_options* options,
                                          edgeling_task** task, edgeling_error* error) {
  if (!task) return refuse_null(error);
  *task = nullptr;
  edgeling_model* model;
  EL_TRY(edgeling_load_memory(bytes, size, options, &model, error));
  return open_task(model, options, task, error);
}

void edgeling_task_free(edgeling_task* task) {
  if (!task) return;
  edgeling_model* model = task->model;
  task->steps->close();
  edgeling_free(model);
}

int32_t edgeling_task_kind_of(const edgeling_task* task) { return task->steps->record().kind; }

edgeling_model* edgeling_task_model(edgeling_task* task) { return task->model; }

edgeling_status edgeling_classify_image(edgeling_task* task, const edgeling_image* image,
                                        const edgeling_class** classes, size_t* count, edgeling_error* error) {
  return answer(task, EDGELING_TASK_IMAGE_CLASSIFICATION, {image, nullptr, nullptr, 0}, classes, count, error);
}

edgeling_status edgeling_classify_text(edgeling_task* task, const edgeling_text* text, const edgeling_class** classes,
                                       size_t* count, edgeling_error* error) {
  return answer(task, EDGELING_TASK_TEXT_CLASSIFICATION, {nullptr, text, nullptr, 0}, classes, count, error);
}

edgeling_status edgeling_detect(edgeling_task* task, const edgeling_image* image, float threshold,
                                const edgeling_detection** detections, size_t* count, edgeling_error* error) {
  return answer(task, EDGELING_TASK_DETECTION, {image, nullptr, nullptr, threshold}, detections, count, error);
}

edgeling_status edgeling_segment(edgeling_task* task, const edgeling_image* image,
                                 const edgeling_segmentation** segmentation, edgeling_error* error) {
  size_t one;
  return answer(task, EDGELING_TASK_SEGMENTATION, {image, nullptr, nullptr, 0}, segmentation, &one, error);
}

edgeling_status edgeling_find_entities(edgeling_task* task, const edgeling_text* text, const edgeling_entity** entities,
                                       size_t* count, edgeling_error* error) {
  return answer(task, EDGELING_TASK_TOKEN_CLASSIFICATION, {nullptr, text, nullptr, 0}, entities, count, error);
}

edgeling_status edgeling_embed(edgeling_task* task, const edgeling_text* text, const float** embedding, size_t* size,
                               edgeling_error* error) {
  return answer(task, EDGELING_TASK_EMBEDDING, {nullptr, text, nullptr, 0}, embedding, size, error);
}

edgeling_status edgeling_transcribe(edgeling_task* task, const edgeling_audio* audio,
                                    const edgeling_transcript** transcript, edgeling_error* error) {
  size_t one;
  return answer(task, EDGELING_TASK_CTC_SPEECH, {nullptr, nullptr, audio, 0}, transcript, &one, error);
}

const edgeling_value* edgeling_task_outputs(const edgeling_task* task, size_t* count) {
  *count = task->outputs.size;
  return task->outputs.data;
}
