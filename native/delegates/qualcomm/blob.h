// Reads the delegate's blob, which docs/format.md describes.
#pragma once

#include "core/base.h"
#include "delegates/qualcomm/onnx_runtime.h"

namespace edgeling::qualcomm {

constexpr uint32_t kBlobVersion = 1;

struct Header {
  char magic[4];
  uint32_t version;
  char soc[16];
  uint32_t soc_model, hexagon, input_count, output_count;
};

struct Sizes {
  int64_t rank, sizes[EDGELING_MAX_RANK], count;
};

// An input or an output. The NPU's integers are unsigned, so a signed one crosses with its top bit flipped.
struct Port {
  int64_t dtype;
  Sizes in_program, on_npu;
  int npu_dtype;
  size_t item_bytes, bytes;
  bool is_signed;
};

// Each function gives false if the blob ends early or holds what no compiler writes.
class BlobReader {
 public:
  explicit BlobReader(Bytes blob) : rest_(blob) {}

  Bytes rest() const { return rest_; }

  template <class T>
  bool read(T& value) {
    if (rest_.size < sizeof value) return false;
    memcpy(&value, rest_.data, sizeof value);
    rest_ = {rest_.data + sizeof value, rest_.size - sizeof value};
    return true;
  }

  bool read(Sizes& shape) {
    if (!read(shape.rank) || shape.rank < 0 || shape.rank > EDGELING_MAX_RANK) return false;
    shape.count = 1;
    for (int64_t& size : Span<int64_t>{shape.sizes, static_cast<size_t>(shape.rank)}) {
      if (!read(size) || size < 1 || (shape.count = product(shape.count, size)) > UINT32_MAX) return false;
    }
    return true;
  }

  bool read(Port& port) {
    if (!read(port.dtype) || !read(port.in_program) || !read(port.on_npu)) return false;
    const int64_t dtype = port.dtype;
    port.is_signed = dtype == EDGELING_INT8 || dtype == EDGELING_INT16;
    port.npu_dtype = dtype == EDGELING_FLOAT32                             ? ort::kFloat32
                     : dtype == EDGELING_UINT16 || dtype == EDGELING_INT16 ? ort::kUint16
                     : dtype == EDGELING_UINT8 || dtype == EDGELING_INT8   ? ort::kUint8
                     : dtype == EDGELING_BOOL                              ? ort::kBool
                                                                           : 0;
    port.item_bytes = port.npu_dtype == ort::kFloat32 ? 4 : port.npu_dtype == ort::kUint16 ? 2 : 1;
    port.bytes = port.item_bytes * static_cast<size_t>(port.on_npu.count);
    return port.npu_dtype && port.in_program.count == port.on_npu.count;
  }

 private:
  Bytes rest_;
};

}  // namespace edgeling::qualcomm
