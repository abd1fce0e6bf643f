#include "kernels/cpu/heads.h"

#include <math.h>

namespace edgeling::kernels {

Status read_heads(Context& ctx, const Tensor& tensor, bool tokens_first, int64_t first, int64_t count, int64_t batch,
                  Heads& heads) {
  EL_REQUIRE(tensor.rank == 4 && tensor.dtype == DType::kFloat32 && tensor.size(0) == batch && tensor.size(3) > 0,
             "shape {} is not a batch of {} with heads", tensor, batch);
  const int64_t all = tensor.size(tokens_first ? 2 : 1), tokens = tensor.size(tokens_first ? 1 : 2),
                features = tensor.size(3);
  EL_REQUIRE(first >= 0 && count > 0 && count <= all && first <= all - count, "shape {} lacks the heads", tensor);
  heads = {static_cast<float*>(tensor.data),
           tokens,
           features,
           all * tokens * features,
           tokens_first ? features : tokens * features,
           tokens_first ? all * features : features};
  if (tokens && batch) heads.data += first * heads.head_stride;
  return kOk;
}

Opening::Opening(const uint8_t* row, int64_t size) : end(size) {
  while (end >= 8 && load_unaligned<uint64_t>(row + end - 8) == 0) end -= 8;
  while (end > 0 && !row[end - 1]) --end;
  while (begin + 8 <= end && load_unaligned<uint64_t>(row + begin) == 0) begin += 8;
  while (begin < end && !row[begin]) ++begin;
  gaps = memchr(row + begin, 0, end - begin);
}

void close_gaps(const uint8_t* row, float* scores, int64_t count) {
  for (int64_t i = 0; i < count; ++i) scores[i] = row[i] ? scores[i] : -INFINITY;
}

}  // namespace edgeling::kernels
