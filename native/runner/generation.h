// Token ids from a language model.
#pragma once

#include "runner/session.h"

namespace edgeling::runner {

// Prints each new token as it comes, and ends the session.
void generate(Session& session, const GenerationOptions& options);

}  // namespace edgeling::runner
