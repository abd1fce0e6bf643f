// Whole files, in and out.
#pragma once

#include "core/base.h"
#include "runner/refusal.h"

namespace edgeling::runner {

// A private mapping: writes to it do not reach the file.
class MappedFile {
 public:
  MappedFile() = default;
  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  void open(const char* path, Blame blame);
  Bytes bytes() const { return {data, size}; }

  uint8_t* data = nullptr;
  size_t size = 0;
};

[[noreturn]] void refuse_write(const char* path);
void write_file(const char* path, const void* data, size_t size);

}  // namespace edgeling::runner
