#include "tasks/frame.h"

#include "tasks/record.h"

namespace edgeling::tasks {
namespace {

constexpr int64_t kMostPixels = 1 << 28;
constexpr int64_t kBandRows = 16;

// The bytes of a pixel in the first plane, and where each channel starts in it.
struct Packing {
  int bytes, offsets[3];
};
constexpr Packing kPackings[] = {{3, {0, 1, 2}}, {4, {0, 1, 2}}, {3, {2, 1, 0}}, {4, {2, 1, 0}}, {1, {0, 0, 0}},
                                 {1, {0, 0, 0}}, {1, {0, 0, 0}}, {1, {0, 0, 0}}, {2, {0, 1, 3}}};

Status check_stride(const char* name, size_t stride, int64_t row_bytes, int64_t rows, Message& message) {
  if (stride >= static_cast<uint64_t>(row_bytes) && stride <= static_cast<uint64_t>(PTRDIFF_MAX / rows)) return kOk;
  return message.set(EDGELING_ERROR_INPUT,
                     "the image's {} is {}, but a row has {} bytes. Give the bytes from one row to the next.", name,
                     stride, row_bytes);
}

// In these three, a constant step lets the compiler use vectors.

template <int kStep>
void gather(WideVectors vectors, const uint8_t* from, int64_t count, int16_t* to) {
  vectors.run([=] {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i * kStep];
  });
}

// Each sample serves two pixels.
template <int kStep>
void gather_twice(WideVectors vectors, const uint8_t* from, int64_t pairs, int16_t* to) {
  vectors.run([=] {
    for (int64_t i = 0; i < pairs; ++i) to[2 * i] = to[2 * i + 1] = from[i * kStep];
  });
}

template <int kStep>
void split(WideVectors vectors, const uint8_t* from, int64_t count, int16_t* first, int16_t* second, int16_t* third) {
  vectors.run([=] {
    for (int64_t i = 0; i < count; ++i) {
      const uint8_t a = from[i * kStep], b = from[i * kStep + 1], c = from[i * kStep + 2];
      first[i] = a, second[i] = b, third[i] = c;
    }
  });
}

// The planes hold Y, U and V, and then R, G and B. Products keep their high 16 bits, which leaves five bits of
// fraction.
void yuv_to_rgb(WideVectors vectors, int16_t* first, int16_t* second, int16_t* third, int64_t count,
                int32_t colour_space) {
  const bool is_709 = colour_space >= EDGELING_BT709_FULL, is_video = colour_space % 2;
  const double red = is_709 ? 0.2126 : 0.299, blue = is_709 ? 0.0722 : 0.114, green = 1 - red - blue;
  const auto chroma_factor = [&](double factor) {
    return static_cast<int16_t>(factor * (is_video ? 255.0 / 224 : 1) * 8192 + 0.5);
  };
  const int16_t black = is_video ? 16 : 0, y_factor = is_video ? 16384 * 255 / 219 : 16384;
  const int16_t v_to_red = chroma_factor(2 * (1 - red)), u_to_blue = chroma_factor(2 * (1 - blue));
  const int16_t u_to_green = chroma_factor(2 * (1 - blue) * blue / green),
                v_to_green = chroma_factor(2 * (1 - red) * red / green);
  const auto times = [](int16_t value, int16_t factor) { return static_cast<int16_t>(value * factor >> 16); };
  const auto level = [](int16_t sum) { return min<int16_t>(max<int16_t>(sum >> 5, 0), 255); };
  vectors.run([=] {
    for (int64_t i = 0; i < count; ++i) {
      const int16_t y = times((first[i] - black) * 128, y_factor) + 16;
      const int16_t u = (second[i] - 128) * 256, v = (third[i] - 128) * 256;
      first[i] = level(y + times(v, v_to_red));
      second[i] = level(y - times(u, u_to_green) - times(v, v_to_green));
      third[i] = level(y + times(u, u_to_blue));
    }
  });
}

}  // namespace

Status FrameReader::open(const edgeling_image& image, Message& message) {
  if (!image.pixels)
    return message.set(EDGELING_ERROR_INPUT, "the image's pixels are NULL. Point them to its top row.");
  if (min(image.width, image.height) < 1 || max(image.width, image.height) > kMostSide ||
      int64_t{image.width} * image.height > kMostPixels) {
    return message.set(EDGELING_ERROR_INPUT,
                       "the image is {}x{}. Give one with 1 to {} pixels a side, and at most {} in all.", image.width,
                       image.height, kMostSide, kMostPixels);
  }
  if (image.format < 0 || image.format > EDGELING_PIXELS_YUYV) {
    return message.set(EDGELING_ERROR_INPUT, "the image's format is {}. Give an edgeling_pixel_format.", image.format);
  }
  if (image.rotation < 0 || image.rotation > 270 || image.rotation % 90) {
    return message.set(EDGELING_ERROR_INPUT, "the image's rotation is {}. Give 0, 90, 180 or 270.", image.rotation);
  }
  rotation_ = image.rotation;
  width = rotation_ % 180 ? image.height : image.width;
  height = rotation_ % 180 ? image.width : image.height;

  const Packing& packing = kPackings[image.format];
  const int64_t row_bytes = packing.bytes * round_up(image.width, image.format == EDGELING_PIXELS_YUYV ? 2 : 1);
  const size_t row_stride = image.row_stride ? image.row_stride : static_cast<size_t>(row_bytes);
  EL_TRY(check_stride("row_stride", row_stride, row_bytes, image.height, message));
  for (int i = 0; i < 3; ++i) {
    channels_[i] = {static_cast<const uint8_t*>(image.pixels) + packing.offsets[i], packing.bytes,
                    static_cast<ptrdiff_t>(row_stride), 0, 0};
  }
  is_yuv_ = image.format >= EDGELING_PIXELS_NV12;
  return is_yuv_ ? locate_chroma(image, message) : kOk;
}

Status FrameReader::locate_chroma(const edgeling_image& image, Message& message) {
  colour_space_ = image.colour_space;
  if (colour_space_ < 0 || colour_space_ > EDGELING_BT709_VIDEO) {
    return message.set(EDGELING_ERROR_INPUT, "the image's colour_space is {}. Give an edgeling_colour_space.",
                       colour_space_);
  }
  const Channel& luma = channels_[0];
  if (image.format == EDGELING_PIXELS_YUYV) {
    for (int i = 1; i < 3; ++i) channels_[i] = {channels_[i].start, 4, luma.row_stride, 1, 0};
    return kOk;
  }
  const bool planar = image.format == EDGELING_PIXELS_I420;
  if (planar && (!image.u != !image.v || image.chroma_pixel_stride > 2)) {
    return message.set(EDGELING_ERROR_INPUT,
                       "an I420 image takes both u and v or neither, and a chroma_pixel_stride of 1 or 2.");
  }
  const ptrdiff_t step = planar ? max<ptrdiff_t>(image.chroma_pixel_stride, 1) : 2;
  const int64_t columns = ceil_div(image.width, 2), rows = ceil_div(image.height, 2);
  const size_t usual_stride = max<size_t>(step == 1 ? (luma.row_stride + 1u) / 2 : luma.row_stride, columns * step);
  const size_t stride = image.chroma_row_stride ? image.chroma_row_stride : usual_stride;
  EL_TRY(check_stride("chroma_row_stride", stride, (columns - 1) * step + (planar ? 1 : 2), rows, message));

  const uint8_t* first = image.u ? static_cast<const uint8_t*>(image.u) : luma.start + luma.row_stride * image.height;
  const uint8_t* second = !planar ? first + 1 : image.v ? static_cast<const uint8_t*>(image.v) : first + stride * rows;
  const bool v_is_first = image.format == EDGELING_PIXELS_NV21;
  channels_[1] = {v_is_first ? second : first, step, static_cast<ptrdiff_t>(stride), 1, 1};
  channels_[2] = {v_is_first ? first : second, step, static_cast<ptrdiff_t>(stride), 1, 1};
  return kOk;
}

bool FrameReader::choose_columns(int64_t first, int64_t count) {
  first_column_ = first;
  columns_ = count;
  turned_band_ = -1;
  return !rotation_ || turned_.resize(3 * kBandRows * count);
}

void FrameReader::read(int64_t y, int16_t* planes, size_t plane_size) {
  int16_t* const to[] = {planes, planes + plane_size, planes + 2 * plane_size};
  const Channel &red = channels_[0], &blue = channels_[2];
  if (rotation_) {
    if (y / kBandRows != turned_band_) turn_band(y / kBandRows);
    for (int c = 0; c < 3; ++c)
      gather<1>(vectors_, &turned_[(c * kBandRows + y % kBandRows) * columns_], columns_, to[c]);
  } else if (red.pixel_stride >= 3) {
    const bool is_bgr = blue.start < red.start;
    const uint8_t* from = (is_bgr ? blue : red).at(first_column_, y);
    (red.pixel_stride == 3 ? split<3> : split<4>)(vectors_, from, columns_, to[is_bgr ? 2 : 0], to[1],
                                                  to[is_bgr ? 0 : 2]);
  } else {
    for (int c = 0; c < 3; ++c) read_channel(channels_[c], y, to[c]);
  }
  if (is_yuv_) yuv_to_rgb(vectors_, to[0], to[1], to[2], columns_, colour_space_);
}

void FrameReader::read_channel(const Channel& channel, int64_t y, int16_t* to) const {
  const ptrdiff_t step = channel.pixel_stride;
  if (!channel.column_shift)
    return (step == 1 ? gather<1> : gather<2>)(vectors_, channel.at(first_column_, y), columns_, to);
  // The first and the last pixel may each be half of a pair.
  to[0] = *channel.at(first_column_, y);
  to[columns_ - 1] = *channel.at(first_column_ + columns_ - 1, y);
  const int64_t odd = first_column_ % 2;
  const auto gather_pairs = step == 1 ? gather_twice<1> : step == 2 ? gather_twice<2> : gather_twice<4>;
  if (columns_ > odd) gather_pairs(vectors_, channel.at(first_column_ + odd, y), (columns_ - odd) / 2, to + odd);
}

// An upright row is a stored column, with each pixel in another cache line. A band of them shares those lines.
void FrameReader::turn_band(int64_t band) {
  turned_band_ = band;
  const bool is_sideways = rotation_ != 180, reverses_y = rotation_ != 90, reverses_x = rotation_ != 270;
  for (int c = 0; c < 3; ++c) {
    const Channel channel = channels_[c];
    ptrdiff_t row_offsets[kBandRows];
    for (int64_t row = 0; row < kBandRows; ++row) {
      const int64_t upright = min(band * kBandRows + row, height - 1), y = reverses_y ? height - 1 - upright : upright;
      row_offsets[row] = (is_sideways ? channel.at(y, 0) : channel.at(0, y)) - channel.start;
    }
    const int64_t count = columns_;
    uint8_t* to = &turned_[c * kBandRows * count];
    for (int64_t i = 0; i < count; ++i) {
      const int64_t x = reverses_x ? width - 1 - first_column_ - i : first_column_ + i;
      const uint8_t* from = is_sideways ? channel.at(0, x) : channel.at(x, 0);
      for (int64_t row = 0; row < kBandRows; ++row) to[row * count + i] = from[row_offsets[row]];
    }
  }
}

void make_grey(int16_t* planes, size_t plane_size, int64_t count) {
  const int16_t *green = planes + plane_size, *blue = green + plane_size;
  for (int64_t i = 0; i < count; ++i) {
    planes[i] = static_cast<int16_t>((19595 * planes[i] + 38470 * green[i] + 7471 * blue[i] + 32768) >> 16);
  }
}

}  // namespace edgeling::tasks
