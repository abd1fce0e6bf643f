/* A vendor's kernel that misbehaves on request: the first element of its input says how. */
#include <string.h>

#include "edgeling_firmware.h"

static float order(edgeling_call* call) {
  edgeling_value input;
  call->argument(call, 0, &input);
  return *(const float*)input.data;
}

static int descend(volatile int depth) {
  volatile int frame[16] = {depth, depth, depth, depth, depth, depth, depth, depth};
  return depth ? descend(depth - 1) + frame[depth & 7] : 0;
}

__attribute__((noinline)) static void idle(void) { __asm__ volatile(".rept 5000\nnop\n.endr"); }

static edgeling_status prepare(edgeling_call* call) { return order(call) >= 100 ? EDGELING_OK : EDGELING_ERROR_INPUT; }

static edgeling_status run(edgeling_call* call) {
  edgeling_value result;
  call->argument(call, call->argument_count - 1, &result);
  memset(result.data, 0, 32);
  switch ((int)order(call)) {
    case 101: __builtin_trap();
    case 102:
      for (;;) __asm__ volatile("");
    case 103: descend(200); break;
    case 104: return call->fail(call, "the vendor declines");
    case 105: idle(); break;
  }
  return EDGELING_OK;
}

const edgeling_plugin* edgeling_vendor_kernels(void) {
  static const edgeling_kernel kernel = {"edgeling::int8_quantize", prepare, run, NULL};
  static const edgeling_plugin plugin = {sizeof plugin, &kernel, 1, NULL, 0};
  return &plugin;
}
