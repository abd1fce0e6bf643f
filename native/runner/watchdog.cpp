#include "runner/watchdog.h"

#include <unistd.h>

#include "platform/threads.h"
#include "runner/refusal.h"

namespace edgeling::runner {
namespace {

uint32_t limit, allowed_seconds, idle_seconds;

void watch(void*) {
  for (;;) {
    sleep_a_second();
    if (write(STDOUT_FILENO, "\n", 1) < 0) _Exit(kRefused);
    const uint32_t allowed = __atomic_load_n(&allowed_seconds, __ATOMIC_RELAXED);
    if (__atomic_add_fetch(&idle_seconds, 1, __ATOMIC_RELAXED) <= allowed) continue;
    refuse(Blame::kDevice, "a call took over %u s. If the model is that slow here, raise EDGELING_CALL_TIMEOUT.",
           limit);
  }
}

}  // namespace

void start_watchdog(uint64_t seconds) {
  allowed_seconds = limit = static_cast<uint32_t>(seconds);
  platform::Thread thread;
  if (!thread.start<watch>(nullptr)) refuse(Blame::kDevice, "cannot start a thread.");
  thread.detach();
}

void feed_watchdog(uint64_t calls) {
  __atomic_store_n(&idle_seconds, 0, __ATOMIC_RELAXED);
  __atomic_store_n(&allowed_seconds, static_cast<uint32_t>(min<uint64_t>(calls * limit, UINT32_MAX)), __ATOMIC_RELAXED);
}

}  // namespace edgeling::runner
