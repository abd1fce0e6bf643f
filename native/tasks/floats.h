// One of the model's results as floats, whatever its dtype, and what several answers compute from such a row.
#pragma once

#include <math.h>

#include "tasks/list.h"

namespace edgeling::tasks {

class Floats {
 public:
  explicit Floats(Memory& memory) : memory_(memory), converted_(memory) {}

  // Takes the last `rank` dimensions. Of any before them, such as a batch, it takes the first item.
  Status read(const edgeling_value& result, int rank, Message& message) {
    const DType dtype = static_cast<DType>(result.dtype);
    if (result.kind != EDGELING_KIND_TENSOR || result.rank < rank || is_complex(dtype)) return refuse_results(message);
    shape = Shape(result.sizes + result.rank - rank, rank);
    if (shape.numel() > Shape(result.sizes, static_cast<int>(result.rank)).numel()) return refuse_results(message);
    data = static_cast<const float*>(result.data);
    if (dtype == DType::kFloat32) return kOk;
    if (!converted_.resize(shape.numel())) return memory_.report(message);
    convert(converted_.data(), DType::kFloat32, result.data, dtype, shape.numel());
    data = converted_.data();
    return kOk;
  }

  static Status refuse_results(Message& message) {
    return message.set(EDGELING_ERROR_PROGRAM,
                       "the model's results do not have the shapes that its task needs. Export it again.");
  }

  const float* data = nullptr;
  Shape shape;

 private:
  Memory& memory_;
  List<float> converted_;
};

// The first of the largest. A NaN is never that, unless all are.
inline int64_t best_of(const float* scores, int64_t count) {
  int64_t best = 0;
  for (int64_t i = 1; i < count; ++i) {
    if (scores[i] > scores[best] || isnan(scores[best])) best = i;
  }
  return best;
}

// A class's probability is exp(score - best score) over this.
inline double softmax_divisor(const float* scores, int64_t count, float best) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += exp(static_cast<double>(scores[i]) - best);
  return sum;
}

// For qsort: the higher score first, NaN last, and the lower index where they tie.
inline int rank_order(float a, int32_t a_index, float b, int32_t b_index) {
  if (a > b || (isnan(b) && !isnan(a))) return -1;
  if (b > a || (isnan(a) && !isnan(b))) return 1;
  return (a_index > b_index) - (a_index < b_index);
}

// A result that is not a number would otherwise pass for "nothing found".
inline Status refuse_nan(const Floats& scores, Message& message) {
  bool found = false;
  for (int64_t i = 0, count = scores.shape.numel(); i < count; ++i) found |= isnan(scores.data[i]);
  if (!found) return kOk;
  return message.set(EDGELING_ERROR_INPUT,
                     "the model's scores for this input are NaN. Compare it with PyTorch's, by --check-input.");
}

}  // namespace edgeling::tasks
