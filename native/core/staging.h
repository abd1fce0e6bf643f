// Shows a kernel its tensors as contiguous, and as float32 if it is declared to widen, by copies in scratch.
#pragma once

#include "core/method.h"

namespace edgeling {

class Staging {
 public:
  Staging(Method& method, const Instruction& instruction, Context& ctx);

  // Writes the results back if they were computed, and puts every tensor back as it was.
  void finish(bool computed);

 private:
  void stage(const Value& value, bool read, bool written);
  void stage(Tensor& tensor, bool read, bool written);

  Method& method_;
  Context& ctx_;
  bool widen_;
  size_t count_ = 0;
};

}  // namespace edgeling
