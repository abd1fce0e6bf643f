// Chooses the microkernels for this CPU.
#include "core/platform.h"

namespace edgeling::platform {

Status select_microkernels(const Microkernels*& microkernels, const char*& name, Message&) {
  microkernels = nullptr;
  name = "scalar";
  return kOk;
}

}  // namespace edgeling::platform
