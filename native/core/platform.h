// What the core needs of the machine. native/platform implements it for POSIX systems, and native/firmware for none.
#pragma once

#include "core/message.h"

namespace edgeling {

class Memory;
struct Microkernels;

namespace platform {

const edgeling_allocator* default_allocator();

// A hint that all of it is about to be written, so that its pages can be had at once.
void expect_writes(void* memory, size_t bytes);

Status map_file(const char* path, Bytes& file, Message& message);
void unmap_file(Bytes file);

uint64_t nanoseconds();

Status select_microkernels(const Microkernels*& microkernels, const char*& name, Message& message);

// A model's worker threads, and the lock that serializes calls on it.
class ThreadPool;
using Task = void (*)(const void* closure, int64_t index, int thread);

int default_thread_count();
ThreadPool* start_pool(int threads, Memory& memory);  // Null if memory ran out.
int pool_size(const ThreadPool* pool);                // No more than there are cores.
void stop_pool(ThreadPool* pool);
// Returns when the task has run for every index below count. Neighbouring indices tend to run on one thread.
void run_tasks(ThreadPool* pool, int64_t count, Task task, const void* closure);
void lock(ThreadPool* pool);
void unlock(ThreadPool* pool);

}  // namespace platform
}  // namespace edgeling
