#include "core/staging.h"

#include "core/custom_call.h"

namespace edgeling {

Staging::Staging(Method& method, const Instruction& instruction, Context& ctx)
    : method_(method), ctx_(ctx), widen_(instruction.op->kernel && instruction.op->kernel->widen) {
  if (!instruction.op->kernel) {
    // Nothing tells a custom kernel's inputs from its results.
    for (int32_t slot : custom_arguments(instruction.arguments)) stage(method.values[slot], true, true);
    return;
  }
  Parameters parameters{instruction.op->kernel->signature};
  for (size_t i = 0; parameters.next(); ++i) {
    if (parameters.kind == Parameter::kUnused || parameters.kind == Parameter::kResultScalar) continue;
    const bool written = parameters.writes_tensors();
    stage(method.values[instruction.arguments[i]], !written || parameters.kind == Parameter::kMutatedTensor, written);
  }
}

void Staging::stage(const Value& value, bool read, bool written) {
  if (value.tag == Tag::kTensor) return stage(*value.tensor, read, written);
  if (value.tag != Tag::kTensorList && value.tag != Tag::kOptionalTensorList) return;
  const OptionalTensorList tensors{method_.values.data, value.slots, value.length};
  for (int64_t i = 0; i < tensors.size; ++i) {
    if (tensors[i]) stage(*const_cast<Tensor*>(tensors[i]), read, written);
  }
}

void Staging::stage(Tensor& tensor, bool read, bool written) {
  written &= !tensor.constant;
  for (StagedTensor& staged : Span<StagedTensor>{method_.staging.data, count_}) {
    if (staged.tensor == &tensor) staged.written |= written;
  }
  const DType dtype = widen_ && is_half(tensor.dtype) ? DType::kFloat32 : tensor.dtype;
  if ((dtype == tensor.dtype && !tensor.dim_order) || !tensor.data || count_ == method_.staging.size) return;

  const Tensor stored = tensor;
  const size_t element = element_size(stored.dtype);
  const int64_t room = written ? static_cast<int64_t>(stored.capacity / element) : stored.numel();
  uint64_t form = recipe("staged", dtype, stored.dtype);
  for (int i = 0; stored.dim_order && i < stored.rank; ++i)
    form = recipe("", form, stored.dim_order[i], stored.size(i));
  const Derived<uint8_t> buffer = ctx_.derived<uint8_t>(stored, form, room * element_size(dtype));
  void* reordered = dtype == stored.dtype ? buffer.data : nullptr;
  if (stored.dim_order && dtype != stored.dtype) {
    reordered = ctx_.derived<uint8_t>(stored, recipe("reordered", form), room * element).data;
  }
  if (read && buffer.stale && (reordered || !stored.dim_order)) {
    const Shape shape = stored.shape();
    if (stored.dim_order) {
      copy_strided(reordered, shape.strides().dims, stored.data, shape.strides(stored.dim_order).dims, shape, element);
    }
    convert(buffer.data, dtype, stored.dim_order ? reordered : stored.data, stored.dtype, stored.numel());
  }

  method_.staging[count_++] = {&tensor, stored, reordered, written};
  tensor.data = buffer.data;
  tensor.dtype = dtype;
  tensor.dim_order = nullptr;
  tensor.capacity = static_cast<size_t>(room) * element_size(dtype);
}

void Staging::finish(bool computed) {
  for (const StagedTensor& staged : Span<StagedTensor>{method_.staging.data, count_}) {
    const Tensor& stored = staged.stored;
    if (computed && staged.written) {
      const Shape shape = stored.shape();
      convert(stored.dim_order ? staged.reordered : stored.data, stored.dtype, staged.tensor->data,
              staged.tensor->dtype, stored.numel());
      if (stored.dim_order) {
        copy_strided(stored.data, shape.strides(stored.dim_order).dims, staged.reordered, shape.strides().dims, shape,
                     element_size(stored.dtype));
      }
    }
    *staged.tensor = stored;
  }
}

}  // namespace edgeling
