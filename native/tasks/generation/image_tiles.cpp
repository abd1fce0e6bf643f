#include "tasks/generation/image_tiles.h"

#include "tasks/resize.h"

namespace edgeling::tasks {
namespace {

struct Size {
  int64_t width, height;
};

// The shorter side that keeps the proportions. The steps are the processor's, since their rounding shows.
int64_t shorter_side(Size size, int64_t longer) {
  const double ratio = static_cast<double>(size.width) / static_cast<double>(size.height);
  const double side = static_cast<double>(longer);
  return static_cast<int64_t>(size.width >= size.height ? side / ratio : side * ratio);
}

Size oriented_like(Size size, int64_t longer, int64_t shorter) {
  return size.width >= size.height ? Size{longer, shorter} : Size{shorter, longer};
}

Size with_longest_side(Size size, int64_t longest) {
  return oriented_like(size, longest, max<int64_t>(round_up(shorter_side(size, longest), 2), 1));
}

Size in_whole_tiles(Size size, int64_t tile_side) {
  const int64_t longer = round_up(max(size.width, size.height), tile_side);
  return oriented_like(size, longer, round_up(max<int64_t>(shorter_side(size, longer), 1), tile_side));
}

// One resized picture after another, each made from the one before.
class Resizing {
 public:
  Resizing(const VisionRecord& vision, Memory& memory)
      : memory_(memory), resize_(memory), frame_(memory, resize_.vectors), first_(memory), second_(memory) {
    steps_.filter = vision.filter;
    steps_.resizer = vision.resizer;
  }

  Status open(const edgeling_image& image, Message& message) { return frame_.open(image, message); }
  Size size() const { return {frame_.width, frame_.height}; }
  const uint8_t* pixels() const { return newest_->data(); }

  Status resize_to(Size wanted, Message& message) {
    const Placement placement{{frame_.width, wanted.width, wanted.width, 0},
                              {frame_.height, wanted.height, wanted.height, 0}};
    newest_ = newest_ == &first_ ? &second_ : &first_;
    if (!newest_->resize(3 * wanted.width * wanted.height) || !resize_.start(frame_, steps_, placement)) {
      return memory_.report(message);
    }
    uint8_t* to = newest_->data();
    for (int64_t y = 0; y < wanted.height; ++y) {
      const float* planes = resize_.row(y);
      for (int64_t x = 0; x < wanted.width; ++x) {
        for (int c = 0; c < 3; ++c) *to++ = static_cast<uint8_t>(planes[c * wanted.width + x]);
      }
    }
    edgeling_image result{};
    result.pixels = newest_->data();
    result.width = static_cast<int32_t>(wanted.width);
    result.height = static_cast<int32_t>(wanted.height);
    return open(result, message);
  }

 private:
  Memory& memory_;
  PhotoSteps steps_{};
  Resize resize_;
  FrameReader frame_;
  List<uint8_t> first_, second_;
  List<uint8_t>* newest_ = nullptr;
};

}  // namespace

Status ImageTiles::cut(const VisionRecord& vision, const edgeling_image& image, Message& message) {
  const int64_t side = vision.tile_side;
  const size_t line_bytes = static_cast<size_t>(3 * side);
  tile_bytes_ = line_bytes * static_cast<size_t>(side);
  Resizing picture(vision, memory_);
  EL_TRY(picture.open(image, message));
  EL_TRY(picture.resize_to(with_longest_side(picture.size(), vision.longest_side), message));
  if (vision.splits && vision.longest_side > side) {
    EL_TRY(picture.resize_to(in_whole_tiles(picture.size(), side), message));
    rows = picture.size().height / side;
    columns = picture.size().width / side;
  }
  bool filled = pixels_.reserve((rows * columns + 1) * tile_bytes_);
  for (int64_t tile = 0; tile < rows * columns; ++tile) {
    const int64_t top = tile / columns * side, column = tile % columns;
    for (int64_t y = top; y < top + side; ++y) {
      filled = filled && pixels_.append(picture.pixels() + (y * columns + column) * line_bytes, line_bytes);
    }
  }
  EL_TRY(picture.resize_to({side, side}, message));
  return filled && pixels_.append(picture.pixels(), tile_bytes_) ? kOk : memory_.report(message);
}

}  // namespace edgeling::tasks
