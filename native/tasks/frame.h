// An app's frame, in any pixel format and rotation, read as upright rows of red, green and blue.
#pragma once

#include "core/message.h"
#include "edgeling_tasks.h"

namespace edgeling::tasks {

class FrameReader {
 public:
  Status open(const edgeling_image& image, Message& message);

  // Reads `count` pixels of the row from column x on, into three planes of levels that lie `plane_size` apart.
  void read(int64_t y, int64_t x, int64_t count, int16_t* planes, size_t plane_size) const;

  int64_t width = 0, height = 0;  // Once it is upright.

 private:
  // Where one of R, G and B, or of Y, U and V, lies. Chroma has one sample for two columns, and often for two rows.
  struct Channel {
    const uint8_t* start;
    ptrdiff_t pixel_stride, row_stride;
    int column_shift, row_shift;
  };

  Status locate_chroma(const edgeling_image& image, Message& message);

  Channel channels_[3];
  int32_t rotation_ = 0, colour_space_ = 0;
  bool is_yuv_ = false;
};

// Leaves the brightness in the first plane, with the weights and the rounding of Pillow's mode "L".
void make_grey(int16_t* planes, size_t plane_size, int64_t count);

}  // namespace edgeling::tasks
