// The power spectra of eight frames of a sound at a time, one in each lane of a vector.
#pragma once

#include "tasks/list.h"
#include "tasks/wide_vectors.h"

namespace edgeling::tasks {

class FrameSpectra {
 public:
  static constexpr int kFrames = 8;
  typedef float Lanes __attribute__((vector_size(kFrames * sizeof(float)), aligned(sizeof(float))));
  struct Point {
    Lanes real, imaginary;
  };

  explicit FrameSpectra(Memory& memory) : roots_(memory), points_(memory) {}

  // False if memory was refused.
  bool open(int32_t frame_length);

  // Frame i starts at samples[i * hop], and is weighted by a Hann window. Each bin's power is its point's real part.
  // The points last until the next call.
  const Point* powers(const float* samples, int32_t hop);

 private:
  struct Root {
    float real, imaginary;
  };

  void combine(const Point* from, Point* to, int32_t radix, int32_t stride) const;

  WideVectors vectors_;
  int32_t length_ = 0;
  List<Root> roots_;    // exp(-2 pi i k / length)
  List<Point> points_;  // Two lines, between which the transform's steps go back and forth.
};

}  // namespace edgeling::tasks
