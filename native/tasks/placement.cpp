// Each rule rounds as the library does whose transform it stands for, since one pixel more shifts all the others.
#include "tasks/placement.h"

#include <math.h>

namespace edgeling::tasks {
namespace {

struct Size {
  double width, height;
};

// As torchvision's Resize. Where the longer side would exceed its limit, as the image processor of DETR.
Size by_short_side(Size photo, double wanted, double longest) {
  const double shorter = min(photo.width, photo.height), longer = max(photo.width, photo.height);
  if (longest && longer / shorter * wanted > longest) wanted = longest * shorter / longer;
  if (nearbyint(wanted) == shorter) return photo;
  const double other = floor(wanted * longer / shorter);
  return photo.height <= photo.width ? Size{other, nearbyint(wanted)} : Size{nearbyint(wanted), other};
}

// As torchvision's detectors.
Size by_scale(Size photo, double wanted, double longest) {
  double scale = wanted / min(photo.width, photo.height);
  if (longest) scale = min(scale, longest / max(photo.width, photo.height));
  return {floor(photo.width * scale), floor(photo.height * scale)};
}

Size shrunk(Size photo, double ratio) { return {nearbyint(photo.width / ratio), nearbyint(photo.height / ratio)}; }

Size resized(const PhotoSteps& steps, Size photo) {
  const double across = photo.width / steps.resize_width, down = photo.height / steps.resize_height;
  switch (steps.fit) {
    case Fit::kStretch: return {steps.resize_width, steps.resize_height};
    case Fit::kShortSide: return by_short_side(photo, steps.resize_height, static_cast<double>(steps.longest));
    case Fit::kScale: return by_scale(photo, steps.resize_height, static_cast<double>(steps.longest));
    case Fit::kCover: return shrunk(photo, min(across, down));
    case Fit::kContain: return shrunk(photo, max(across, down));
    case Fit::kOwnSize: break;
  }
  return shrunk(photo, max(max(across, down), 1.0));
}

Axis place_axis(const PhotoSteps& steps, Extent extent, int64_t photo, double wanted) {
  const int64_t size = max<int64_t>(static_cast<int64_t>(wanted), 1);
  if (steps.follows_photo) return {photo, extent.at_most(size), extent.at_most(size), 0};
  const int64_t margin = extent.most - size;
  int64_t offset = margin / 2;
  if (steps.anchor == Anchor::kCorner) offset = 0;
  if (steps.anchor == Anchor::kCentre && margin < 0)
    offset = static_cast<int64_t>(nearbyint(static_cast<double>(margin) / 2));
  return {photo, size, extent.most, offset};
}

}  // namespace

Status place_photo(const PhotoSteps& steps, int64_t width, int64_t height, Placement& placement, Message& message) {
  Size size = resized(steps, {static_cast<double>(width), static_cast<double>(height)});
  if (steps.follows_photo) {
    // A photo that the input cannot hold keeps its proportions. A side that is one pixel over is only cut down.
    const double excess = max((size.width - 1) / static_cast<double>(steps.width.most),
                              (size.height - 1) / static_cast<double>(steps.height.most));
    if (excess > 1) size = shrunk(size, excess);
  }
  placement = {place_axis(steps, steps.width, width, size.width), place_axis(steps, steps.height, height, size.height)};
  if (product(placement.x.resized, placement.y.resized) <= kMostResizedPixels) return kOk;
  return message.set(EDGELING_ERROR_INPUT, "the image is {}x{}, and would resize to more than {} pixels. Crop it.",
                     width, height, kMostResizedPixels);
}

}  // namespace edgeling::tasks
