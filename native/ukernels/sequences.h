// The inner loops of recurrent cells, Fourier transforms and caches.
#pragma once

#include "ukernels/microkernels.h"

namespace edgeling {

// Files hold these numbers.
enum class Cell : int32_t { kLstm, kGru, kTanh, kRelu, kCount };

// Of one row of a state that is quantized to levels from -127 to 127.
struct StateScale {
  float scale;        // NaN if the row is not finite.
  int32_t negatives;  // The total size of the negative levels.
};

// sums = state * weights + bias, for a few rows and whole panels.
struct StateProduct {
  const void* state;                  // [rows][words]: floats, or four levels to a word.
  int64_t rows, words, state_stride;  // The stride counts words.
  const StateScale* state_scales;     // For levels.
  const uint8_t* weights;             // [panels][words][kPanel]
  int64_t panels;
  const float *scales, *bias;  // Of each column. The scales are null for floats.
  float* sums;
  int64_t sums_stride;
  bool last_panel_first;
};

// One row's step, for `count` units. Each gate's numbers lie a stride after those of the gate before it.
struct GateRow {
  Cell cell;
  int64_t count;
  const float *input, *sums;
  int64_t input_stride, sums_stride;
  const float* old_state;
  float* state;
  float* memory;  // An LSTM's, which changes in place.
};

struct Complex32 {
  float re, im;
};

// Where lines of complex numbers lie, in elements. One of the two strides is 1.
struct LineStrides {
  int64_t between, along;
};

constexpr int kLargestVectorRadix = 61;

// The Fourier transforms of as many lines as a vector has lanes, or of fewer. `to` may be `from`.
struct LineTransform {
  const Complex32* from;
  Complex32* to;
  LineStrides from_strides, to_strides;
  int64_t lines, length;
  const uint8_t* radices;  // 2, 4 or odd. Their product is the length.
  const Complex32* roots;  // exp(-2 pi i k / length)
  const int32_t* places;   // Where the passes leave each frequency. Entry `length` repeats entry 0.
  bool inverse;
  float scale;
  Complex32* block;  // Aligned room for length * lanes numbers.
};

struct SequenceKernels {
  // The levels have room for whole panels. Those that fill up the last word become 0.
  StateScale (*quantize_state)(const float* state, int64_t count, uint8_t* levels);
  void (*multiply_state)(const StateProduct& product);
  void (*apply_gates)(const GateRow& row);

  int64_t lanes;
  void (*transform_lines)(const LineTransform& transform);
  // to = a * b, or a * conj(b). `to` may be `a`.
  void (*multiply_complex)(const Complex32* a, const Complex32* b, bool conjugate, int64_t count, Complex32* to);
  // Between the spectrum of 2 * half real numbers and that of the same numbers, read as `half` complex ones. Both have
  // half + 1 entries. turns[k] is -i * exp(-pi i k / half), up to half / 2. `to` may be `from`.
  void (*untangle)(const Complex32* from, const Complex32* turns, bool inverse, int64_t half, Complex32* to);

  // Each row of `count` levels times its scale.
  void (*widen_rows)(const int8_t* levels, const float* scales, int64_t rows, int64_t count, float* to);
};

}  // namespace edgeling
