// Starts the delegates of a method. Each becomes an operator, which is called as a user's kernel is.
#pragma once

#include "core/method_loader.h"

namespace edgeling {

struct Delegate {
  Operator op;
  edgeling_kernel kernel;  // Its user_data is the delegate's state.
  void (*release)(void*);  // Null until it has started.
};

Status start_delegates(const MethodSource& source, Memory& memory, Method& method, Message& message);

// Also for a method that failed to load.
void release_delegates(Method& method);

}  // namespace edgeling
