#include "tasks/generation/prompt_image.h"

#include "core/checksum.h"

namespace edgeling::tasks {

Status PromptImage::insert(const VisionRecord& vision, const edgeling_image& image, List<int32_t>& prompt,
                           Message& message) {
  size_t count = 0, place = 0;
  for (size_t i = 0; i < prompt.size(); ++i) {
    if (prompt[i] != vision.image_token) continue;
    ++count;
    place = i;
  }
  if (count != 1) {
    return message.set(EDGELING_ERROR_INPUT,
                       "there is one image, but the prompt has {} places for one. Write the image token, {}, once, or "
                       "give messages that do not hold it.",
                       count, vision.image_token);
  }
  EL_TRY(tiles_.cut(vision, image, message));

  List<int32_t> longer(memory_);
  bool filled = longer.append(prompt.data(), place);
  const flat::Vector<int32_t> layout = vision.layout(tiles_.rows, tiles_.columns);
  for (size_t i = 0; i < layout.size && filled; ++i) {
    const int32_t repeats = layout[i] == vision.image_token ? vision.tile_tokens : 1;
    for (int32_t repeat = 0; repeat < repeats; ++repeat) filled = filled && longer.push(layout[i]);
  }
  filled = filled && longer.append(prompt.data() + place + 1, prompt.size() - place - 1);
  prompt.clear();
  return filled && prompt.append(longer.data(), longer.size()) ? kOk : memory_.report(message);
}

Status PromptImage::mark(const VisionRecord& vision, List<int32_t>& prompt, Message& message) {
  const size_t length = static_cast<size_t>(vision.tile_tokens);
  for (size_t at = 0; at < prompt.size(); ++at) {
    if (prompt[at] != vision.image_token) continue;
    if (starts_.size() == tiles_.count() || prompt.size() - at < length) return refuse_language_method(message);
    const uint64_t sum = checksum(tiles_[starts_.size()]);
    if (!starts_.push(at)) return memory_.report(message);
    // The tokens take the sum's two halves in turns.
    for (size_t i = 0; i < length; ++i) prompt[at + i] = ~static_cast<int32_t>(sum >> (i % 2 * 32) & INT32_MAX);
  }
  return starts_.size() == tiles_.count() ? kOk : refuse_language_method(message);
}

Status PromptImage::show(const VisionRecord& vision, size_t method, size_t first, TokenFeeder& feeder,
                         const bool* cancelled, Message& message) const {
  for (size_t tile = 0; tile < starts_.size(); ++tile) {
    if (starts_[tile] + static_cast<size_t>(vision.tile_tokens) <= first) continue;
    int64_t start = static_cast<int64_t>(starts_[tile]);
    const int64_t side = vision.tile_side;
    void* pixels = const_cast<uint8_t*>(tiles_[tile].data);
    const edgeling_value inputs[] = {
        {EDGELING_KIND_TENSOR, EDGELING_UINT8, 3, {side, side, 3}, nullptr, pixels, 0, 0, 0},
        {EDGELING_KIND_TENSOR, EDGELING_INT64, 1, {1}, nullptr, &start, 0, 0, 0}};
    EL_TRY(feeder.run_into_state(method, {inputs, 2}, cancelled, message));
  }
  return kOk;
}

}  // namespace edgeling::tasks
