// The runner's command line.
#pragma once

#include "runner/generation_options.h"
#include "runner/task_options.h"

namespace edgeling::runner {

constexpr size_t kMostPlugins = 16, kMostSettings = 64;
constexpr uint64_t kAutomaticRuns = UINT64_MAX;

struct Options {
  const char* file = nullptr;
  const char* inputs = nullptr;
  const char* output = nullptr;
  const char* method = nullptr;
  uint64_t threads = 0;
  uint64_t memory_limit = 0;
  uint64_t runs = 0;
  uint64_t watchdog = 0;
  bool profile = false;
  bool observe = false;
  Optional<double> min_sqnr;
  const char* plugins[kMostPlugins] = {};
  size_t plugin_count = 0;
  edgeling_setting settings[kMostSettings] = {};
  size_t setting_count = 0;
  GenerationOptions generation;
  bool runs_task = false;
  TaskOptions task;  // With an input list, what its lines start from.
};

Options parse_options(Span<char*> words);

// An option's value, or a refusal.
uint64_t whole_number(const char* option, const char* text, uint64_t most, unsigned least = 1);
double real_number(const char* option, const char* text);

}  // namespace edgeling::runner
