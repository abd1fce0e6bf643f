#include "tasks/photo_input.h"

namespace edgeling::tasks {

Status PhotoInput::prepare(const Record& record, const edgeling_image& image, Message& message) {
  const PhotoSteps& steps = record.photo;
  EL_TRY(frame_.open(image, message));
  EL_TRY(place_photo(steps, frame_.width, frame_.height, placement, message));
  const int64_t width = placement.x.input, height = placement.y.input, channels = steps.channels;
  const Shape shape = steps.channels_last ? Shape::of(height, width, channels) : Shape::of(channels, height, width);
  if (!tensor.start(record.inputs[0], shape) || !line_.resize(channels * width) ||
      !resize_.start(frame_, steps, placement)) {
    return memory_.report(message);
  }

  const int64_t top = max<int64_t>(placement.y.offset, 0);
  for (int64_t y = 0; y < height; ++y) {
    const bool shows_photo = y >= top && y < top + placement.y.shown();
    fill_line(steps, shows_photo ? resize_.row(y - top) : nullptr, !is_float(record.inputs[0].dtype));
    if (steps.channels_last) {
      tensor.write(y * width * channels, line_.data(), DType::kFloat32, width * channels);
    } else {
      for (int64_t c = 0; c < channels; ++c)
        tensor.write((c * height + y) * width, &line_[c * width], DType::kFloat32, width);
    }
  }
  tensor.finish();
  return kOk;
}

// Without levels, the whole line is border. Bytes are levels as they are, and floats are normalized.
void PhotoInput::fill_line(const PhotoSteps& steps, const float* levels, bool as_bytes) {
  const int64_t width = placement.x.input, shown = levels ? placement.x.shown() : 0;
  const int64_t left = levels ? max<int64_t>(placement.x.offset, 0) : 0,
                step = steps.channels_last ? steps.channels : 1;
  for (int c = 0; c < steps.channels; ++c) {
    const float mean = steps.mean[c], deviation = steps.deviation[c];
    const auto value_of = [&](float level) { return as_bytes ? level + 0.5f : (level / 255 - mean) / deviation; };
    const int place = steps.bgr ? steps.channels - 1 - c : c;
    float* to = line_.data() + (steps.channels_last ? place : place * width);
    const float* from = levels + (steps.grey ? 0 : c * shown);
    for (int64_t x = 0; x < left; ++x) to[x * step] = value_of(steps.fill[c]);
    if (step == 1 && !as_bytes) {
      resize_.vectors.run([=] {
        for (int64_t x = 0; x < shown; ++x) to[left + x] = (from[x] / 255 - mean) / deviation;
      });
    } else {
      for (int64_t x = 0; x < shown; ++x) to[(left + x) * step] = value_of(from[x]);
    }
    for (int64_t x = left + shown; x < width; ++x) to[x * step] = value_of(steps.fill[c]);
  }
}

}  // namespace edgeling::tasks
