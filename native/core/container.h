// A .pte file's outer structure: its header, segments, named data and trailer.
#pragma once

#include "core/flatbuffer.h"
#include "core/message.h"

namespace edgeling {

class Container {
 public:
  Status open(Bytes file, bool verify_checksum, Message& message);

  flat::Table program() const { return root_; }
  // Absent in a stock file.
  flat::Table signature() const { return signature_root_; }
  bool damaged() const { return program_.damaged || signature_.damaged; }

  // These give null data where the file has no such entry. A tensor's bytes run to the end of their segment.
  Bytes named_data(Text key) const;
  Bytes blob(flat::Table reference) const;
  Bytes constant(uint32_t index) const;
  Bytes initial_value(uint64_t mutable_segment, uint32_t index) const;

 private:
  Status read_header(Message& message);
  Status read_extras(bool verify_checksum, Message& message);
  Bytes segment(uint32_t index) const;
  Bytes subsegment(flat::Table offsets, uint32_t index) const;

  Bytes file_;
  uint64_t segment_base_ = 0;
  flat::Buffer program_, signature_;
  flat::Table root_, signature_root_;
};

Status report_damage(Message& message, const char* what);

}  // namespace edgeling
