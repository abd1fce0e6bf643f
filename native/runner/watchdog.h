// Lets the far end of a link tell a slow model from a dead link, and ends a runner that hangs or that nobody hears.
#pragma once

#include <stdint.h>

namespace edgeling::runner {

void start_watchdog(uint64_t seconds);

// A step has ended, so the next has the whole limit for each of the model's calls that it makes.
void feed_watchdog(uint64_t calls = 1);

}  // namespace edgeling::runner
