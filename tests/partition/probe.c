/* A delegate that shows what the runtime gives it. It fails to start if its blob is "fail". */
#include <edgeling.h>
#include <stdio.h>
#include <string.h>

EDGELING_API int live;
EDGELING_API char seen[512];

static edgeling_status init(const edgeling_delegate_source* source, void** state, edgeling_error* error) {
  if (source->blob_size == 4 && !memcmp(source->blob, "fail", 4)) {
    strcpy(error->message, "as it was asked");
    return EDGELING_ERROR_PROGRAM;
  }
  char* end = seen + sprintf(seen, "%.*s@%d", (int)source->blob_size, (const char*)source->blob,
                             (int)((uintptr_t)source->blob % 16));
  for (size_t i = 0; i < source->compile_spec_count; ++i) {
    end += sprintf(end, " %s:%zu", source->compile_specs[i].key, source->compile_specs[i].size);
  }
  for (size_t i = 0; i < source->option_count; ++i) {
    end += sprintf(end, " %s=%s", source->options[i].key, source->options[i].value);
  }
  *state = &live;
  ++live;
  return EDGELING_OK;
}

static edgeling_status execute(edgeling_call* call) {
  edgeling_value scalar;
  char text[64];
  call->argument(call, 1, &scalar);
  sprintf(text, "%zu arguments, scalar %d", call->argument_count, (int)scalar.integer);
  return call->fail(call, text);
}

static void release(void* state) { --*(int*)state; }

EDGELING_API const edgeling_plugin* edgeling_plugin_entry(void) {
  static const edgeling_delegate delegate = {"probe", init, execute, release, NULL};
  static const edgeling_plugin plugin = {sizeof plugin, NULL, 0, &delegate, 1};
  return &plugin;
}
