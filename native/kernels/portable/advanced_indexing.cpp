// x[a, :, b] and x[a, :, b] = values, where a and b are tensors of indices or masks.
#include "kernels/portable/staged.h"

namespace edgeling::kernels {
namespace {

bool is_mask(const Tensor& index) { return index.dtype == DType::kBool || index.dtype == DType::kUInt8; }

// The selected elements in order: for each leading slice, each pick, and each gap between the indexed dimensions, a
// dense run.
class Selection {
 public:
  Shape shape;
  int64_t run = 1;
  bool provisional = false;  // A mask could not be read yet, so `shape` is only a bound.

  Selection(const Tensor& self, OptionalTensorList indices) : self_(self), indices_(indices) {}

  // `readable` tells whether the indices hold their data yet.
  Status plan(Context& ctx, bool readable) {
    uint32_t indexed = 0;
    int first = -1, last = -1;
    int64_t largest_mask = 0;
    for (int k = 0, dim = 0; k < indices_.size; ++k) {
      const Tensor* index = indices_[k];
      const int covered = index && is_mask(*index) ? index->rank : 1;
      EL_REQUIRE(covered > 0 && dim + covered <= self_.rank, "the indices do not suit shape {}", self_);
      dim += covered;
      if (!index) continue;
      Shape own = index->shape();
      if (is_mask(*index)) {
        EL_REQUIRE(own == Shape(self_.sizes + dim - covered, covered), "a mask of shape {} does not suit shape {}", own,
                   self_);
        own = Shape::of(readable ? count_set(index->as<uint8_t>(), index->numel()) : 1);
        provisional = !readable;
        largest_mask = max(largest_mask, index->numel());
      } else {
        EL_INDEX_DTYPE(*index);
      }
      EL_REQUIRE(broadcast(picked_, own), "indices of shapes {} and {} do not broadcast", picked_, own);
      for (int d = dim - covered; d < dim; ++d) indexed |= uint32_t{1} << d;
      if (first < 0) first = dim - covered;
      last = dim - 1;
    }
    if (provisional && picked_[picked_.rank - 1] == 1) picked_[picked_.rank - 1] = largest_mask;

    // The indices' shape takes the place of adjacent indexed dimensions, and otherwise comes first.
    const int lead = first > 0 && __builtin_popcountl(indexed) == last - first + 1 ? first : 0;
    const View whole(self_);
    shape = Shape(self_.sizes, lead);
    for (int i = 0; i < picked_.rank; ++i) shape.push(picked_[i]);
    for (int dim = lead; dim < self_.rank; ++dim) {
      if (indexed >> dim & 1) continue;
      shape.push(self_.size(dim));
      if (dim < last) between_.push(self_.size(dim), whole.strides[dim]);
    }
    EL_REQUIRE(shape.numel() >= 0 && !shape.too_long, "the selection of shape {} is too large", shape);
    slice_ = self_.numel(lead, self_.rank);
    run = self_.numel(last + 1, self_.rank);
    picks_ = ctx.scratch<int64_t>(picked_.numel());
    own_offsets_ = ctx.scratch<int64_t>(picked_.numel());
    repeated_ = ctx.scratch<int64_t>(picked_.numel());
    gaps_ = ctx.scratch<int64_t>(between_.shape.numel());
    return kOk;
  }

  // Reads and checks the indices of a selection that is not empty.
  Status resolve(Context& ctx) {
    const View whole(self_);
    const int64_t count = picked_.numel();
    for (int64_t i = 0; i < count; ++i) picks_[i] = 0;
    for (int k = 0, dim = 0; k < indices_.size; ++k, ++dim) {
      const Tensor* index = indices_[k];
      if (!index) continue;
      Shape own = index->shape();
      if (is_mask(*index)) {
        dim += index->rank - 1;
        own = Shape::of(0);
        for (int64_t i = 0, end = index->numel(); i < end; ++i) {
          if (index->as<uint8_t>()[i]) own_offsets_[own[0]++] = i * whole.strides[dim];
        }
      } else {
        const int64_t size = self_.size(dim), end = index->numel();
        convert(own_offsets_, DType::kInt64, index->data, index->dtype, end);
        for (int64_t i = 0; i < end; ++i) {
          int64_t& at = own_offsets_[i];
          EL_INDEX_IN(at, -size, dim, size);
          at = (at < 0 ? at + size : at) * whole.strides[dim];
        }
      }
      copy_broadcast(repeated_, picked_, own_offsets_, own, sizeof(int64_t));
      for (int64_t i = 0; i < count; ++i) picks_[i] += repeated_[i];
    }
    for (int64_t i = 0, end = between_.shape.numel(); i < end; ++i) gaps_[i] = between_.offset_of(i);
    return kOk;
  }

  // Calls visit(position in the selection, position in the tensor) for the runs from begin up to end.
  template <class Visit>
  void for_each_run(int64_t begin, int64_t end, const Visit& visit) const {
    const int64_t gaps = between_.shape.numel(), picks = picked_.numel();
    int64_t gap = begin % gaps, pick = begin / gaps % picks, start = begin / gaps / picks * slice_;
    for (int64_t i = begin; i < end; ++i) {
      visit(i * run, start + picks_[pick] + gaps_[gap]);
      if (++gap < gaps) continue;
      gap = 0;
      if (++pick < picks) continue;
      pick = 0;
      start += slice_;
    }
  }

 private:
  const Tensor& self_;
  OptionalTensorList indices_;
  Shape picked_;
  View between_;
  int64_t slice_ = 0;
  int64_t *picks_ = nullptr, *own_offsets_ = nullptr, *repeated_ = nullptr, *gaps_ = nullptr;
};

}  // namespace

Status index(Context& ctx, const Tensor& self, OptionalTensorList indices, Tensor& out) {
  EL_SAME_DTYPE(self, out);
  Selection selection(self, indices);
  EL_TRY(selection.plan(ctx, ctx.ready()));
  if (selection.provisional) return kOk;
  EL_TRY(ctx.resize(out, selection.shape));
  if (!has_work(ctx, out)) return kOk;
  EL_TRY(selection.resolve(ctx));
  const size_t element = element_size(self.dtype);
  ctx.parallel_ranges(out.numel() / selection.run, grain_for(selection.run), [&](int64_t begin, int64_t end, int) {
    selection.for_each_run(begin, end, [&](int64_t to, int64_t from) {
      move_bytes(out.as<uint8_t>() + to * element, self.as<uint8_t>() + from * element, selection.run * element);
    });
  });
  return kOk;
}

Status index_put(Context& ctx, const Tensor& self, OptionalTensorList indices, const Tensor& values, bool accumulate,
                 Tensor& out) {
  EL_SAME_DTYPE(self, out);
  if (is_complex(self.dtype)) EL_SAME_DTYPE(self, values);
  Selection selection(self, indices);
  EL_TRY(selection.plan(ctx, ctx.ready()));
  EL_TRY(ctx.resize(out, self.shape()));

  // Leading sizes of 1 do not count, as in an assignment.
  int skipped = 0;
  while (skipped < values.rank && values.size(skipped) == 1) ++skipped;
  const Shape given(values.sizes + skipped, values.rank - skipped);
  Shape shape = selection.shape;
  EL_REQUIRE(selection.provisional || (broadcast(shape, given) && shape == selection.shape),
             "values of shape {} cannot fill a selection of shape {}", values, selection.shape);

  const DType dtype = accumulate && !is_complex(out.dtype) ? compute_dtype(out.dtype) : out.dtype;
  const size_t element = element_size(dtype);
  const int64_t count = shape.numel();
  uint8_t* cast = ctx.scratch<uint8_t>(product(values.numel(), element));
  uint8_t* source = count == values.numel() ? cast : ctx.scratch<uint8_t>(product(count, element));
  uint8_t* target = dtype == out.dtype ? out.as<uint8_t>() : ctx.scratch<uint8_t>(product(out.numel(), element));
  if (!ctx.ready()) return kOk;
  if (count > 0) EL_TRY(selection.resolve(ctx));
  convert(cast, dtype, values.data, values.dtype, values.numel());
  convert(target, dtype, self.data, self.dtype, out.numel());
  if (count > 0) {
    if (source != cast) copy_broadcast(source, shape, cast, given, element);
    selection.for_each_run(0, count / selection.run, [&](int64_t from, int64_t to) {
      if (!accumulate) return move_bytes(target + to * element, source + from * element, selection.run * element);
      with_compute_type(part_dtype(dtype), [&](auto zero) {
        auto* sums = reinterpret_cast<decltype(zero)*>(target + to * element);
        const auto* terms = reinterpret_cast<decltype(zero)*>(source + from * element);
        for (size_t i = 0; i < selection.run * element / sizeof zero; ++i) sums[i] = math::add(sums[i], terms[i]);
        return kOk;
      });
    });
  }
  convert(out.data, out.dtype, target, dtype, out.numel());
  return kOk;
}

Status index_put(Context& ctx, Tensor& self, OptionalTensorList indices, const Tensor& values, bool accumulate) {
  return index_put(ctx, self, indices, values, accumulate, self);
}

}  // namespace edgeling::kernels
