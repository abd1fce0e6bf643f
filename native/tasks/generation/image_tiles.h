// An image as the square tiles that a vision-language model sees, with the pixels of transformers' Idefics3 processor.
//
// The image is resized to a fixed longer side, and then to whole tiles. Those come row by row, and last comes the whole
// image, shrunk to one tile. A model that does not split images sees only that one.
#pragma once

#include "tasks/generation/vision_record.h"

namespace edgeling::tasks {

class ImageTiles {
 public:
  explicit ImageTiles(Memory& memory) : memory_(memory), pixels_(memory) {}

  Status cut(const VisionRecord& vision, const edgeling_image& image, Message& message);

  // 0 before `cut`.
  size_t count() const { return tile_bytes_ ? pixels_.size() / tile_bytes_ : 0; }
  // Rows of red, green and blue bytes.
  Bytes operator[](size_t index) const { return {pixels_.data() + index * tile_bytes_, tile_bytes_}; }

  int64_t rows = 0, columns = 0;  // Both are 0 if the image is not split.

 private:
  Memory& memory_;
  List<uint8_t> pixels_;
  size_t tile_bytes_ = 0;
};

}  // namespace edgeling::tasks
