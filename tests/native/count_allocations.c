/* Prints how often a load and then three runs call any allocator, and what stays allocated after the model is freed. */
#include <edgeling.h>
#include <stdio.h>
#include <stdlib.h>

void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);

static long calls, live;

void* malloc(size_t bytes) { return ++calls, __libc_malloc(bytes); }
void* calloc(size_t count, size_t bytes) { return ++calls, __libc_calloc(count, bytes); }

static void* allocate(void* unused, size_t bytes) {
  (void)unused, ++calls, ++live;
  return aligned_alloc(64, (bytes + 63) / 64 * 64);
}

static void release(void* unused, void* memory) { (void)unused, --live, free(memory); }

int main(int argc, char** argv) {
  const edgeling_allocator allocator = {allocate, release, NULL};
  const edgeling_options options = {.struct_size = sizeof options, .threads = 2, .allocator = &allocator};
  edgeling_model* model;
  edgeling_port_info port;
  if (argc != 2 || edgeling_load_file(argv[1], &options, &model, NULL)) return 1;
  if (edgeling_describe_input(model, 0, 0, &port)) return 1;
  port.value.data = calloc(1, port.value.capacity);
  const long at_load = calls;
  for (int i = 0; i < 3; ++i) {
    edgeling_value output = {0};
    if (edgeling_run(model, 0, &port.value, 1, &output, 1, NULL)) return 1;
  }
  const long in_runs = calls - at_load;
  edgeling_free(model);
  printf("%ld %ld %ld\n", at_load, in_runs, live);
  return 0;
}
