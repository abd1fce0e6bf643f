#include "core/custom_call.h"

#include "core/ports.h"

namespace edgeling {
namespace {

struct CustomCall {
  edgeling_call call;  // First, so that the kernel's pointer to it is one to the whole.
  Context* ctx;
  Value* values;
  const int32_t* slots;
};

CustomCall& whole(edgeling_call* call) { return *reinterpret_cast<CustomCall*>(call); }

Status find_argument(edgeling_call* call, size_t index, const Value*& value) {
  Context& ctx = *whole(call).ctx;
  EL_REQUIRE(index < call->argument_count, "the kernel asked for argument {} of {}", index, call->argument_count);
  value = &whole(call).values[whole(call).slots[index]];
  return kOk;
}

Status expose(Context& ctx, const Value& value, edgeling_value* result) {
  EL_REQUIRE(value.tag != Tag::kTensor || value.tensor->data, "a tensor has no data");
  *result = describe_value(value);
  return kOk;
}

Status argument(edgeling_call* call, size_t index, edgeling_value* result) {
  const Value* value = nullptr;
  EL_TRY(find_argument(call, index, value));
  return expose(*whole(call).ctx, *value, result);
}

Status list_item(edgeling_call* call, size_t index, size_t item, edgeling_value* result) {
  Context& ctx = *whole(call).ctx;
  const Value* list = nullptr;
  EL_TRY(find_argument(call, index, list));
  EL_REQUIRE(list->tag >= Tag::kIntList && item < list->length, "argument {} has no item {}", index, item);
  if (list->tag == Tag::kDoubleList) return expose(ctx, Value::of_double(list->reals[item]), result);
  if (list->tag == Tag::kBoolList) return expose(ctx, Value::of_bool(list->flags[item] != 0), result);
  const int32_t slot = list->slots[item];
  return expose(ctx, slot < 0 ? Value{Tag::kNone, 0, {}} : whole(call).values[slot], result);
}

Status resize(edgeling_call* call, size_t index, int64_t rank, const int64_t* sizes) {
  Context& ctx = *whole(call).ctx;
  const Value* value = nullptr;
  EL_TRY(find_argument(call, index, value));
  EL_REQUIRE(value->tag == Tag::kTensor && rank >= 0 && rank <= kMaxRank, "argument {} cannot take rank {}", index,
             rank);
  return ctx.resize(*value->tensor, Shape(sizes, static_cast<int>(rank)));
}

Status fail(edgeling_call* call, const char* message) { return whole(call).ctx->fail("{}", message); }

}  // namespace

const edgeling_kernel* find_custom_kernel(Span<const edgeling_plugin* const> plugins, Text file_name) {
  for (const edgeling_plugin* plugin : plugins) {
    for (const edgeling_kernel& kernel : Span<const edgeling_kernel>{plugin->kernels, plugin->kernel_count}) {
      if (!kernel.name || !kernel.run || !file_name.starts_with(kernel.name)) continue;
      const char* rest = file_name.data + strlen(kernel.name);
      if (Text(rest) == (strchr(kernel.name, '.') ? "_out" : ".out")) return &kernel;
    }
  }
  return nullptr;
}

Span<const int32_t> custom_arguments(Span<const int32_t> slots) { return {slots.data, slots.size - (slots.size > 0)}; }

Status call_custom_kernel(const edgeling_kernel& kernel, Context& ctx, Value* values, Span<const int32_t> slots) {
  CustomCall custom{
      {kernel.user_data, custom_arguments(slots).size, argument, list_item, resize, fail}, &ctx, values, slots.data};
  Status status = kernel.prepare ? kernel.prepare(&custom.call) : kOk;
  if (status == kOk && ctx.ready()) status = kernel.run(&custom.call);
  return status == kOk ? kOk : EDGELING_ERROR_INPUT;
}

}  // namespace edgeling
