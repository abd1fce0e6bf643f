// The runner's command line.
#pragma once

#include "core/base.h"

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
};

Options parse_options(int count, char** words);

}  // namespace edgeling::runner
