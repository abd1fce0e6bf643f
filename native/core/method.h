// A method as the interpreter holds it: every index checked, every tensor placed.
#pragma once

#include "core/registry.h"

namespace edgeling {

// Numbered as the file's InstructionArguments union.
enum class Opcode : uint8_t { kKernel = 1, kDelegate, kMove, kJumpFalse, kFree };

struct Operator {
  Text name;
  const Kernel* kernel;
  const edgeling_kernel* custom;  // Where kernel is null. In firmware also a vendor's, beside it.
};

struct Instruction {
  Opcode opcode;
  bool staged;            // It may meet a tensor that its kernel cannot take as it is.
  int32_t first, second;  // kMove: from, to. kJumpFalse: condition, target.
  const Operator* op;
  Span<const int32_t> arguments;
  const char* assertion;  // A kJumpFalse that has one fails where it would jump.
};

// A size that varies between calls, as scale * symbol + offset.
struct DimRule {
  int32_t dim, symbol;
  int64_t scale, offset;
};

struct Symbol {
  int64_t min, max;
  // During a call: the dimension that gave it its value.
  int64_t value;
  const char* input;
  int32_t dim;
};

struct Port {
  int32_t slot;
  const char* name;
  Value declared;
  const int64_t* bounds;  // A tensor's largest sizes.
  Span<DimRule> rules;
  bool mutated;
  void* contiguous;  // Room for an output that has another dim order.
};

struct InitialValue {
  InitialValue* next;
  void* buffer;
  Bytes bytes;
};

// A tensor that a kernel sees in another form for one call.
struct StagedTensor {
  Tensor* tensor;
  Tensor stored;
  void* reordered;  // Between two steps, when both the dtype and the dim order differ.
  bool written;
};

struct Delegate;

struct Method {
  const char* name;
  Span<Value> values;
  Value* initial_values;  // Only where instructions rebind values or jump.
  Span<Instruction> instructions;
  Span<Delegate> delegates;
  Span<Port> inputs, outputs;
  Span<Symbol> symbols;
  bool has_signature;
  bool dynamic;  // Sizes or scalars vary between runs.
  InitialValue* state;
  Span<StagedTensor> staging;
  uint64_t* nanoseconds;
  edgeling_observer observer;
  void* observer_data;
};

}  // namespace edgeling
