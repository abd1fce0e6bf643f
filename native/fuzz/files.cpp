// libFuzzer's entry: loads the bytes as a .bpte or a .pte file, with the checksum off, and runs every method.
#include <stdlib.h>
#include <time.h>

#include "core/model.h"
#include "fuzz/generations.h"
#include "fuzz/task_steps.h"
#include "fuzz/tokenizers.h"
#include "runner/agreement.h"
#include "tasks/tokenizer/tokenizer_tables.h"

namespace edgeling {
namespace {

constexpr uint64_t kMemoryLimit = 1 << 20;
constexpr size_t kMostPorts = 32, kMostCalls = 4;
constexpr int kMostInstructions = 1000;

// A program may loop for ever by its own jumps, which is no fault of the runtime's. Runs are timed, so the clock is
// read after each instruction, and a run that has used up its share is ended there.
Method* running;
int instructions_left;

// Blocks are not rounded up or pooled, so that the sanitizer guards their very ends.
void* allocate(void*, size_t bytes) {
  void* memory;
  return posix_memalign(&memory, 64, bytes ? bytes : 1) ? nullptr : memory;
}
constexpr edgeling_allocator kAllocator{allocate, [](void*, void* memory) { free(memory); }, nullptr};

void read_all(const edgeling_value& value) {
  if (value.kind != EDGELING_KIND_TENSOR) return;
  const size_t bytes = Shape(value.sizes, static_cast<int>(value.rank)).numel() * element_size(value.dtype);
  if (bytes) [[maybe_unused]]
    volatile uint8_t last = static_cast<const uint8_t*>(value.data)[bytes - 1];
}

struct Call {
  Call(edgeling_model* loaded, size_t method) : model(loaded), index(method) {
    edgeling_describe_method(model, index, &info);
    for (size_t i = 0; fits() && i < info.input_count; ++i) {
      edgeling_port_info port;
      edgeling_describe_input(model, index, i, &port);
      inputs[i] = port.value;
    }
  }
  ~Call() {
    for (void* block : blocks) free(block);
  }

  bool fits() const { return info.input_count <= kMostPorts && info.output_count <= kMostPorts; }

  uint8_t* give_memory(size_t i) {
    return static_cast<uint8_t*>(inputs[i].data = blocks[i] = allocate(nullptr, inputs[i].capacity));
  }

  bool run() {
    uint64_t* nanoseconds = static_cast<uint64_t*>(calloc(info.instruction_count + 1, sizeof(uint64_t)));
    edgeling_time_instructions(model, index, nanoseconds);
    edgeling_observe(
        model, index, [](void*, size_t, size_t, const edgeling_value* result) { read_all(*result); }, nullptr);
    running = &model->methods[index];
    instructions_left = kMostInstructions;
    edgeling_error error;
    const Status status = edgeling_run(model, index, inputs, info.input_count, outputs, info.output_count, &error);
    running->instructions.size = info.instruction_count;
    running = nullptr;
    edgeling_time_instructions(model, index, nullptr);
    free(nanoseconds);
    if (status != kOk && !error.message[0]) abort();  // Every refusal has its reason.
    for (size_t i = 0; status == kOk && i < info.output_count; ++i) read_all(outputs[i]);
    return status == kOk;
  }

  edgeling_model* model;
  size_t index;
  edgeling_method_info info;
  edgeling_value inputs[kMostPorts] = {}, outputs[kMostPorts] = {};
  void* blocks[kMostPorts] = {};
};

// At the largest sizes, on zeros.
void run_methods(edgeling_model* model, const edgeling_options& options) {
  for (size_t method = 0; method < min(model->methods.size, kMostCalls); ++method) {
    Call call(model, method);
    if (!call.fits()) continue;
    for (size_t i = 0; i < call.info.input_count; ++i) {
      if (call.inputs[i].kind == EDGELING_KIND_TENSOR) memset(call.give_memory(i), 0, call.inputs[i].capacity);
    }
    if (call.run()) try_task(model, {call.outputs, call.info.output_count}, options);
  }
}

void run_case(edgeling_model* model, const runner::Bundle& bundle, size_t suite, size_t index) {
  size_t method = 0;
  while (method + 1 < model->methods.size && bundle.method(suite) != model->methods[method].name) ++method;
  Call call(model, method);
  if (!call.fits()) return;
  runner::StoredValue stored[kMostPorts], expected;
  for (size_t i = 0; i < call.info.input_count; ++i) {
    if (!runner::Bundle::read(bundle.inputs(suite, index)[i], stored[i])) return;
    call.inputs[i] = stored[i].value;
    if (stored[i].value.capacity) memcpy(call.give_memory(i), stored[i].value.data, stored[i].value.capacity);
  }
  if (!call.run()) return;
  for (size_t i = 0; i < call.info.output_count; ++i) {
    if (!runner::Bundle::read(bundle.expected(suite, index)[i], expected)) return;
    runner::compare(expected.value, call.outputs[i], bundle.tolerance(suite, index, i, expected.value));
  }
}

void try_file(Bytes file) {
  if (tasks::TokenizerTables::recognizes(file)) return try_tokenizer(file, kAllocator);
  runner::Bundle bundle;
  const bool bundled = runner::Bundle::recognizes(file);
  if (bundled && bundle.open(file, false)) return;
  if (bundled) file = bundle.program();
  // The copy has an end of its own for the sanitizer to guard.
  void* program = allocate(nullptr, file.size);
  if (file.size) memcpy(program, file.data, file.size);
  edgeling_options options{};
  options.struct_size = sizeof options;
  options.threads = 1;
  options.flags = EDGELING_SKIP_CHECKSUM;
  options.memory_limit = kMemoryLimit;
  options.allocator = &kAllocator;
  edgeling_model* model;
  edgeling_error error;
  if (edgeling_load_memory(program, file.size, &options, &model, &error) == kOk) {
    if (!bundled) run_methods(model, options);
    if (!bundled) try_generations(model, options);
    for (size_t suite = 0; bundled && suite < min(bundle.suite_count(), kMostCalls); ++suite) {
      for (size_t i = 0; i < min(bundle.case_count(suite), kMostCalls); ++i) run_case(model, bundle, suite, i);
    }
    edgeling_reset(model);
    edgeling_free(model);
  }
  free(program);
}

}  // namespace
}  // namespace edgeling

extern "C" int __real_clock_gettime(clockid_t clock, timespec* time);

extern "C" int __wrap_clock_gettime(clockid_t clock, timespec* time) {
  if (edgeling::running && --edgeling::instructions_left < 0) edgeling::running->instructions.size = 0;
  return __real_clock_gettime(clock, time);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  edgeling::try_file({data, size});
  return 0;
}
