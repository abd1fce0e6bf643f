// The output folder: raw files, and report.json, which describes them. The report appears last, and only on success.
#pragma once

#include <stdio.h>

#include "runner/files.h"

namespace edgeling::runner {

class Report {
 public:
  // Without a folder, nothing is written.
  explicit Report(const char* folder);

  __attribute__((format(printf, 2, 3))) void print(const char* format, ...);
  void print_numbers(Span<const uint64_t> numbers);
  // A JSON string.
  void print_text(Text utf8);
  // A comma, the key and the number. One that is not finite is spelled as Python's json reads it.
  void print_field(const char* key, float number);
  // Writes the value's bytes to the file of this name, and prints the fields that describe them.
  void add_value(const char* name, const edgeling_value& value);
  void finish();

 private:
  const char* path(const char* name);

  const char* folder_;
  const Array<char> path_;
  FILE* file_ = nullptr;
};

}  // namespace edgeling::runner
