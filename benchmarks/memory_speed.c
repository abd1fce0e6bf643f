// Prints how many bytes a second some threads read from one buffer: memory_speed THREADS BYTES.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef uint64_t Line __attribute__((vector_size(64)));
enum { kPasses = 8, kMostThreads = 64 };

typedef struct {
  const Line* lines;
  size_t count;
  uint64_t sum;
} Share;

static void* read_share(void* argument) {
  Share* share = argument;
  for (int pass = 0; pass < kPasses; ++pass) {
    uint64_t sum = 0;
    for (size_t i = 0; i < share->count; ++i) {
      __builtin_prefetch(share->lines + i + 32);
      sum += *(const volatile uint64_t*)(share->lines + i);
    }
    share->sum += sum;
  }
  return NULL;
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

int main(int argc, char** argv) {
  const int threads = argc == 3 ? atoi(argv[1]) : 0;
  if (threads < 1 || threads > kMostThreads) return 2;
  const size_t count = strtoull(argv[2], NULL, 10) / sizeof(Line) / threads, bytes = count * threads * sizeof(Line);
  Line* lines = aligned_alloc(sizeof(Line), bytes);
  if (!lines) return 1;
  memset(lines, 1, bytes);
  double best = 0;
  for (int round = 0; round < 5; ++round) {
    Share shares[kMostThreads];
    pthread_t workers[kMostThreads];
    const double start = seconds();
    for (int i = 0; i < threads; ++i) {
      shares[i] = (Share){lines + i * count, count, 0};
      pthread_create(&workers[i], NULL, read_share, &shares[i]);
    }
    for (int i = 0; i < threads; ++i) pthread_join(workers[i], NULL);
    const double speed = (double)bytes * kPasses / (seconds() - start);
    if (speed > best) best = speed;
  }
  printf("%.0f\n", best);
  return 0;
}
