// Makes the calls that the file `job` lists, and writes the file `report`. src/edgeling/devices/simulator_files.py has
// their layouts. What only measures, and an application would not have, lies in the probe's memory.
#include <string.h>

#include "edgeling_firmware.h"
#include "firmware/simulator/board.h"

namespace {

enum Record : uint32_t { kLoaded, kObserved, kCalled, kRefused, kFault, kFinished };
enum Flag : uint32_t { kReset = 1, kObserve = 2 };
constexpr uint32_t kPaint = 0x5AC3A53C;

int job, report;
edgeling_error error;

void put(uint32_t word) { board::write(report, &word, sizeof word); }

void put_bytes(const void* data, size_t size) {
  put(size);
  board::write(report, data, size);
}

void put_value(const edgeling_value& value) {
  static constexpr uint8_t kBytes[] = {1, 1, 2, 4, 8, 2, 4, 8, 0, 8, 16, 1};
  size_t size = value.dtype < 12 ? kBytes[value.dtype] : 2;
  for (int i = 0; i < value.rank; ++i) size *= static_cast<size_t>(value.sizes[i]);
  put(static_cast<uint32_t>(value.kind));
  put(static_cast<uint32_t>(value.dtype));
  put_bytes(value.sizes, static_cast<size_t>(value.rank) * sizeof *value.sizes);
  switch (value.kind) {
    case EDGELING_KIND_TENSOR: return put_bytes(value.data, size);
    case EDGELING_KIND_STRING: return put_bytes(value.data, static_cast<size_t>(value.integer));
    case EDGELING_KIND_FLOAT: return put_bytes(&value.real, sizeof value.real);
    default: return put_bytes(&value.integer, sizeof value.integer);
  }
}

uint32_t get() {
  uint32_t word;
  if (!board::read(job, &word, sizeof word)) board::stop();
  return word;
}

// An input that is too large for its place goes to the probe's memory, for the runtime to refuse.
void get_input(edgeling_value& value, uint64_t*& spare) {
  const size_t room = value.capacity;
  value.kind = static_cast<int32_t>(get());
  value.dtype = static_cast<int32_t>(get());
  value.rank = get() / sizeof *value.sizes;
  board::read(job, value.sizes, static_cast<size_t>(value.rank) * sizeof *value.sizes);
  const size_t size = get();
  if (size > room) value.data = spare, spare += size / sizeof *spare + 1;
  board::read(job, value.data, size);
  if (value.kind == EDGELING_KIND_STRING) {
    value.integer = size;
  } else if (value.kind != EDGELING_KIND_TENSOR) {
    memcpy(value.kind == EDGELING_KIND_FLOAT ? static_cast<void*>(&value.real) : &value.integer, value.data, size);
  }
}

uint32_t stack_used() {
  const uint32_t* untouched = board_stack_bottom;
  while (*untouched == kPaint) ++untouched;
  return static_cast<uint32_t>(board_stack_top - untouched) * sizeof *untouched;
}

void finish_if_refused(edgeling_status status) {
  if (*board_stack_bottom != kPaint) simulator_fault(UINT32_MAX, 0);
  if (status == EDGELING_OK) return;
  put(kRefused);
  put(status);
  put_bytes(error.message, strlen(error.message));
  board::stop();
}

void observe(void*, size_t instruction, size_t position, const edgeling_value* result) {
  put(kObserved);
  put(instruction);
  put(position);
  put_value(*result);
}

void call(edgeling_model* model, size_t index, uint32_t flags) {
  edgeling_method_info method;
  finish_if_refused(edgeling_describe_method(model, index, &method));
  uint64_t* const costs = board_probe;
  edgeling_value* const inputs = reinterpret_cast<edgeling_value*>(costs + method.instruction_count);
  edgeling_value* const outputs = inputs + method.input_count;
  uint64_t* spare = reinterpret_cast<uint64_t*>(outputs + method.output_count);
  memset(costs, 0, static_cast<size_t>(spare - costs) * sizeof *costs);
  if (flags & kReset) edgeling_reset(model);
  for (size_t i = 0; i < method.input_count; ++i) {
    edgeling_firmware_input(model, index, i, inputs + i);
    get_input(inputs[i], spare);
  }
  edgeling_observe(model, index, flags & kObserve ? observe : nullptr, nullptr);
  edgeling_time_instructions(model, index, costs);
  const uint64_t start = edgeling_firmware_clock();
  const edgeling_status status =
      edgeling_run(model, index, inputs, method.input_count, outputs, method.output_count, &error);
  const uint64_t cost = edgeling_firmware_clock() - start;
  finish_if_refused(status);
  put(kCalled);
  put_bytes(&cost, sizeof cost);
  put_bytes(costs, method.instruction_count * sizeof *costs);
  put(method.output_count);
  for (size_t i = 0; i < method.output_count; ++i) put_value(outputs[i]);
  board::show_progress();
}

// Not inlined, so that all of its frame lies above what is painted.
__attribute__((noinline)) void prepare_memory() {
  for (uint32_t *to = board_data, *from = board_data_source; to < board_data_end;) *to++ = *from++;
  for (uint32_t* to = board_bss; to < board_bss_end;) *to++ = 0;
  for (volatile uint32_t* to = board_stack_bottom; to < board_stack_top - 64;) *to++ = kPaint;
}

// The counter's rate is the emulator's choice, so it is measured.
__attribute__((noinline)) uint32_t ticks_for(uint32_t turns) {
  const uint32_t start = board::ticks();
  board::spin(turns);
  return board::ticks() - start;
}

__attribute__((noinline)) void serve() {
  job = board::open("job", false);
  report = board::open("report", true);
  if (job < 0 || report < 0) return;
  edgeling_model* model;
  const uint64_t start = edgeling_firmware_clock();
  finish_if_refused(edgeling_firmware_load(&model, &error));
  const uint64_t cost = edgeling_firmware_clock() - start;
  edgeling_model_info info;
  edgeling_describe_model(model, &info);
  const uint64_t numbers[] = {ticks_for(500001) - ticks_for(1), cost, info.arena_bytes, info.scratch_bytes,
                              info.allocated_bytes};
  put(kLoaded);
  put_bytes(numbers, sizeof numbers);
  put_bytes(info.instruction_set, strlen(info.instruction_set));
  for (uint32_t method; board::read(job, &method, sizeof method);) call(model, method, get());
  put(kFinished);
  put(stack_used());
}

}  // namespace

// It is read after each of the program's instructions, so the board's 32 bits cannot wrap unseen.
uint64_t edgeling_firmware_clock(void) {
  static uint64_t total;
  return total += board::ticks() - static_cast<uint32_t>(total);
}

void simulator_main() {
  prepare_memory();
  serve();
  board::stop();
}

void simulator_fault(uint32_t cause, uint32_t address) {
  put(kFault);
  put(cause);
  put(address);
  board::stop();
}
