// An app's frame, in any pixel format and rotation, read as upright rows of red, green and blue.
#pragma once

#include "core/message.h"
#include "edgeling_tasks.h"
#include "tasks/list.h"
#include "tasks/wide_vectors.h"

namespace edgeling::tasks {

class FrameReader {
 public:
  FrameReader(Memory& memory, WideVectors vectors) : vectors_(vectors), turned_(memory) {}

  Status open(const edgeling_image& image, Message& message);

  // The part of each upright row that `read` gives. False if memory was refused.
  bool choose_columns(int64_t first, int64_t count);
  // Into three planes of levels that lie `plane_size` apart.
  void read(int64_t y, int16_t* planes, size_t plane_size);

  int64_t width = 0, height = 0;  // Once it is upright.

 private:
  // Where one of R, G and B, or of Y, U and V, lies. Chroma has one sample for two columns, and often for two rows.
  struct Channel {
    const uint8_t* start;
    ptrdiff_t pixel_stride, row_stride;
    int column_shift, row_shift;

    const uint8_t* at(int64_t column, int64_t row) const {
      return start + (row >> row_shift) * row_stride + (column >> column_shift) * pixel_stride;
    }
  };

  Status locate_chroma(const edgeling_image& image, Message& message);
  void read_channel(const Channel& channel, int64_t y, int16_t* to) const;
  void turn_band(int64_t band);

  WideVectors vectors_;
  Channel channels_[3];
  int32_t rotation_ = 0, colour_space_ = 0;
  bool is_yuv_ = false;
  int64_t first_column_ = 0, columns_ = 0;

  List<uint8_t> turned_;  // Of a rotated frame: a band of upright rows, for each channel.
  int64_t turned_band_ = -1;
};

// Leaves the brightness in the first plane, with the weights and the rounding of Pillow's mode "L".
void make_grey(int16_t* planes, size_t plane_size, int64_t count);

}  // namespace edgeling::tasks
