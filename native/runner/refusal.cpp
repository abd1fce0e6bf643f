#include "runner/refusal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

namespace edgeling::runner {

void refuse(Blame blame, const char* format, ...) {
  fflush(stdout);
  fputs(blame == Blame::kProgram ? "program error: " : blame == Blame::kInput ? "input error: " : "error: ", stderr);
  va_list details;
  va_start(details, format);
  vfprintf(stderr, format, details);
  va_end(details);
  fputc('\n', stderr);
  _exit(kRefused);  // Other threads may be in a plug-in whose destructors `exit` would run.
}

void* allocate_bytes(size_t count, size_t size) {
  size_t bytes;
  void* memory;
  if (__builtin_mul_overflow(count, size, &bytes) || posix_memalign(&memory, 64, bytes ? bytes : 1)) {
    refuse(Blame::kDevice, "out of memory. Free some, or give smaller inputs.");
  }
  return memset(memory, 0, bytes);
}

}  // namespace edgeling::runner
