// torchvision's non-maximum suppression. Each step rounds as its CPU kernel does, so that a box at the threshold meets
// the same fate. At load the number of boxes that stay is unknown, and the result keeps its largest shape.
#include "kernels/portable/sort_keys.h"
#include "kernels/portable/staged.h"

namespace edgeling::kernels {
namespace {

// Up to this many boxes, batched_nms parts the classes by moving their boxes, which rounds the coordinates. Beyond it,
// it takes one class at a time.
constexpr int64_t kMostMovedBoxes = 1000;

template <class T>
struct Candidate {
  T left, top, right, bottom;
  int64_t rank;  // Its place when all boxes are ordered by score.
  double label;

  T area() const { return (right - left) * (bottom - top); }
};

template <class T>
T intersection_over_union(const Candidate<T>& a, const Candidate<T>& b) {
  const T width = max(T{0}, min(a.right, b.right) - max(a.left, b.left));
  const T height = max(T{0}, min(a.bottom, b.bottom) - max(a.top, b.top));
  const T shared = width * height;
  return shared / (a.area() + b.area() - shared);
}

// Moves each box along the diagonal by its label times the largest coordinate plus one.
template <class T>
void move_classes_apart(Candidate<T>* boxes, int64_t count, const T* corners) {
  T largest = math::kLowest<T>;
  for (int64_t i = 0; i < 4 * count; ++i) largest = math::maximum(largest, corners[i]);
  for (Candidate<T>& box : Span<Candidate<T>>{boxes, static_cast<size_t>(count)}) {
    const T shift = static_cast<T>(box.label) * (largest + 1);
    box = {box.left + shift, box.top + shift, box.right + shift, box.bottom + shift, box.rank, 0};
  }
}

// The boxes come class by class, each best first. Gathers those that stay at the front, and returns their number.
template <class T>
int64_t keep_best(Candidate<T>* boxes, int64_t count, double threshold) {
  int64_t kept = 0, first_of_class = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (kept > 0 && boxes[kept - 1].label != boxes[i].label) first_of_class = kept;
    bool suppressed = false;
    for (int64_t k = first_of_class; k < kept && !suppressed; ++k) {
      suppressed = intersection_over_union(boxes[k], boxes[i]) > threshold;
    }
    if (!suppressed) boxes[kept++] = boxes[i];
  }
  return kept;
}

Status suppress(Context& ctx, const Tensor& boxes, const Tensor& scores, const Tensor* labels, double threshold,
                Tensor& out) {
  EL_REQUIRE(boxes.rank == 2 && boxes.size(1) == 4, "the boxes have shape {}, but need four coordinates each", boxes);
  const int64_t count = boxes.size(0);
  const auto fits = [count](const Tensor& t) { return t.shape() == Shape::of(count) && !is_complex(t.dtype); };
  EL_REQUIRE(fits(scores) && (!labels || fits(*labels)), "each of {} boxes needs one real score and class", count);
  EL_REQUIRE(out.dtype == DType::kInt64, "the result is {}, but must be int64", out.dtype);
  const Staged<double> staged_scores(ctx, scores), staged_labels(ctx, labels);
  Entry* order = ctx.scratch<Entry>(count);
  Entry* by_class = ctx.scratch<Entry>(count);
  Entry* spare = ctx.scratch<Entry>(count);
  return with_float_type(boxes.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Staged<T> staged_boxes(ctx, boxes);
    Candidate<T>* candidates = ctx.scratch<Candidate<T>>(count);
    if (!ctx.ready()) return kOk;
    const T* corners = staged_boxes.load();
    const double *score_of = staged_scores.load(), *label_of = staged_labels.load();
    for (int64_t i = 0; i < count; ++i) order[i] = {~key_of(score_of[i]), i};  // From the highest score down.
    sort_entries(order, count, spare);
    const bool moves_boxes = labels && count <= kMostMovedBoxes;
    for (int64_t rank = 0; rank < count; ++rank) {
      by_class[rank] = {labels && !moves_boxes ? key_of(label_of[order[rank].index]) : 0, rank};
    }
    sort_entries(by_class, count, spare);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t rank = by_class[i].index, index = order[rank].index;
      const T* box = corners + 4 * index;
      candidates[i] = {box[0], box[1], box[2], box[3], rank, labels ? label_of[index] : 0};
    }
    if (moves_boxes) move_classes_apart(candidates, count, corners);
    const int64_t kept = keep_best(candidates, count, threshold);
    EL_TRY(ctx.resize(out, Shape::of(kept)));
    Entry* by_rank = by_class;
    for (int64_t i = 0; i < kept; ++i) by_rank[i] = {key_of(candidates[i].rank), order[candidates[i].rank].index};
    sort_entries(by_rank, kept, spare);
    for (int64_t i = 0; i < kept; ++i) out.as<int64_t>()[i] = by_rank[i].index;
    return kOk;
  });
}

}  // namespace

Status nms(Context& ctx, const Tensor& boxes, const Tensor& scores, double threshold, Tensor& out) {
  return suppress(ctx, boxes, scores, nullptr, threshold, out);
}

Status batched_nms(Context& ctx, const Tensor& boxes, const Tensor& scores, const Tensor& labels, double threshold,
                   Tensor& out) {
  return suppress(ctx, boxes, scores, &labels, threshold, out);
}

}  // namespace edgeling::kernels
