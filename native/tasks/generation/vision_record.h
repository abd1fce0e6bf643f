// How a vision-language model takes an image. src/edgeling/format/language.py describes the fields.
#pragma once

#include "tasks/generation/chat_form.h"
#include "tasks/record.h"

namespace edgeling::tasks {

struct VisionRecord {
  // Whether it is valid.
  bool read(flat::Table table);

  // What stands for an image of this many rows and columns of tiles, with one image token for each tile.
  flat::Vector<int32_t> layout(int64_t rows, int64_t columns) const {
    return layouts_[rows * (kMostTilesAcross + 1) + columns];
  }

  int32_t image_token = 0;
  int32_t tile_tokens = 0;
  int64_t tile_side = 0, longest_side = 0;
  bool splits = false;
  Filter filter{};
  Resizer resizer{};
  ChatForm chat_form;

 private:
  static constexpr int64_t kMostTilesAcross = 8;

  flat::Vector<int32_t> layouts_[(kMostTilesAcross + 1) * (kMostTilesAcross + 1)];
};

}  // namespace edgeling::tasks
