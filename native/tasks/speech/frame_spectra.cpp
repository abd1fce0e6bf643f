#include "tasks/speech/frame_spectra.h"

#include <math.h>

namespace edgeling::tasks {

bool FrameSpectra::open(int32_t frame_length) {
  if (frame_length == length_) return true;
  if (!roots_.resize(frame_length) || !points_.resize(2 * frame_length)) return false;
  length_ = frame_length;
  for (int32_t k = 0; k < length_; ++k) {
    const double angle = -2 * 3.14159265358979323846 * k / length_;
    roots_[k] = {static_cast<float>(cos(angle)), static_cast<float>(sin(angle))};
  }
  return true;
}

// One step of Stockham's FFT, which needs no reordering at its end. `from` holds `stride` interleaved lines. Each
// becomes `radix` lines that are so many times shorter.
void FrameSpectra::combine(const Point* from, Point* to, int32_t radix, int32_t stride) const {
  const int32_t length = length_, apart = length / radix;
  const Root* roots = roots_.data();
  vectors_.run([=] {
    for (int32_t first = 0; first < apart; first += stride) {
      for (int32_t line = 0; line < radix; ++line) {
        for (int32_t offset = 0; offset < stride; ++offset) {
          Point sum{};
          int32_t turn = line * first;
          for (int32_t term = 0; term < radix; ++term) {
            const Point& point = from[term * apart + first + offset];
            sum.real += point.real * roots[turn].real - point.imaginary * roots[turn].imaginary;
            sum.imaginary += point.real * roots[turn].imaginary + point.imaginary * roots[turn].real;
            turn += line * apart;
            if (turn >= length) turn -= length;
          }
          to[radix * first + line * stride + offset] = sum;
        }
      }
    }
  });
}

const FrameSpectra::Point* FrameSpectra::powers(const float* samples, int32_t hop) {
  Point *line = points_.data(), *other = line + length_;
  for (int32_t i = 0; i < length_; ++i) {
    const float weight = 0.5f - 0.5f * roots_[i].real;
    line[i] = Point{};
    for (int frame = 0; frame < kFrames; ++frame) line[i].real[frame] = weight * samples[frame * hop + i];
  }
  for (int32_t stride = 1, radix = 2; stride < length_; stride *= radix) {
    while (length_ / stride % radix) ++radix;
    combine(line, other, radix, stride);
    Point* const combined = other;
    other = line;
    line = combined;
  }
  for (int32_t i = 0; i <= length_ / 2; ++i) {
    line[i].real = line[i].real * line[i].real + line[i].imaginary * line[i].imaginary;
  }
  return line;
}

}  // namespace edgeling::tasks
