/* Stands in for the FastRPC driver's allocator, and says when it is used. */
#include <stdio.h>
#include <stdlib.h>

void* rpcmem_alloc(int heap, unsigned flags, int size) {
  (void)heap, (void)flags;
  fprintf(stderr, "rpcmem_alloc\n");
  return aligned_alloc(4096, ((size_t)size + 4095) / 4096 * 4096);
}

void rpcmem_free(void* memory) { free(memory); }

int rpcmem_to_fd(void* memory) { return memory ? 100 : -1; }

void remote_register_buf_attr2(void* memory, size_t size, int fd, int attributes) {
  (void)memory, (void)size, (void)fd, (void)attributes;
}
