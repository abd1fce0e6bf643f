// A prompt's image: its tiles, and the places in the prompt where the model sees them.
#pragma once

#include "tasks/generation/image_tiles.h"
#include "tasks/generation/token_feeder.h"

namespace edgeling::tasks {

class PromptImage {
 public:
  explicit PromptImage(Memory& memory) : memory_(memory), tiles_(memory), starts_(memory) {}

  // Puts the image's tokens in place of the prompt's one image token.
  Status insert(const VisionRecord& vision, const edgeling_image& image, List<int32_t>& prompt, Message& message);

  // Replaces each tile's tokens by negative numbers that follow from its pixels. A cached text is then equal to this
  // one only if its image is too.
  Status mark(const VisionRecord& vision, List<int32_t>& prompt, Message& message);

  // Runs the method `see` on each tile that has a token from `first` on.
  Status show(const VisionRecord& vision, size_t method, size_t first, TokenFeeder& feeder, const bool* cancelled,
              Message& message) const;

  bool exists() const { return tiles_.count(); }

 private:
  Memory& memory_;
  ImageTiles tiles_;
  List<size_t> starts_;
};

}  // namespace edgeling::tasks
