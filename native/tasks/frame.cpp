#include "tasks/frame.h"

#include "tasks/record.h"

namespace edgeling::tasks {
namespace {

constexpr int64_t kMostPixels = 1 << 28;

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

// A constant step lets the compiler use vectors.
template <int kStep>
void gather(const uint8_t* __restrict from, int64_t count, int16_t* __restrict to) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[i * kStep];
}

// Each sample serves two pixels.
template <int kStep>
void gather_twice(const uint8_t* __restrict from, int64_t pairs, int16_t* __restrict to) {
  for (int64_t i = 0; i < pairs; ++i) to[2 * i] = to[2 * i + 1] = from[i * kStep];
}

// The planes hold Y, U and V, and then R, G and B. Products keep their high 16 bits, which leaves five bits of
// fraction.
void yuv_to_rgb(int16_t* __restrict first, int16_t* __restrict second, int16_t* __restrict third, int64_t count,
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
  for (int64_t i = 0; i < count; ++i) {
    const int16_t y = times((first[i] - black) * 128, y_factor) + 16;
    const int16_t u = (second[i] - 128) * 256, v = (third[i] - 128) * 256;
    first[i] = level(y + times(v, v_to_red));
    second[i] = level(y - times(u, u_to_green) - times(v, v_to_green));
    third[i] = level(y + times(u, u_to_blue));
  }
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

void FrameReader::read(int64_t y, int64_t x, int64_t count, int16_t* planes, size_t plane_size) const {
  // The first pixel as it is stored, and the way to the next.
  struct Walk {
    int64_t column, row, across, down;
  };
  const Walk walks[] = {
      {x, y, 1, 0}, {y, width - 1 - x, 0, -1}, {width - 1 - x, height - 1 - y, -1, 0}, {height - 1 - y, x, 0, 1}};
  const Walk walk = walks[rotation_ / 90];

  for (int c = 0; c < 3; ++c) {
    const Channel channel = channels_[c];
    const auto place = [&](int64_t i) {
      return channel.start + ((walk.row + i * walk.down) >> channel.row_shift) * channel.row_stride +
             ((walk.column + i * walk.across) >> channel.column_shift) * channel.pixel_stride;
    };
    int16_t* to = planes + c * plane_size;
    if (channel.column_shift && !rotation_) {
      constexpr decltype(&gather_twice<1>) kByStep[] = {gather_twice<1>, gather_twice<2>, nullptr, gather_twice<4>};
      const int64_t odd = x % 2;
      to[0] = *place(0);
      to[count - 1] = *place(count - 1);
      if (count > odd) kByStep[channel.pixel_stride - 1](place(odd), (count - odd) / 2, to + odd);
    } else if (channel.column_shift) {
      for (int64_t i = 0; i < count; ++i) to[i] = *place(i);
    } else if (!rotation_) {
      constexpr decltype(&gather<1>) kByStep[] = {gather<1>, gather<2>, gather<3>, gather<4>};
      kByStep[channel.pixel_stride - 1](place(0), count, to);
    } else {
      const uint8_t* from = place(0);
      const int64_t step = walk.down * channel.row_stride + walk.across * channel.pixel_stride;
      for (int64_t i = 0; i < count; ++i) to[i] = from[i * step];
    }
  }
  if (is_yuv_) yuv_to_rgb(planes, planes + plane_size, planes + 2 * plane_size, count, colour_space_);
}

void make_grey(int16_t* planes, size_t plane_size, int64_t count) {
  const int16_t *green = planes + plane_size, *blue = green + plane_size;
  for (int64_t i = 0; i < count; ++i) {
    planes[i] = static_cast<int16_t>((19595 * planes[i] + 38470 * green[i] + 7471 * blue[i] + 32768) >> 16);
  }
}

}  // namespace edgeling::tasks
