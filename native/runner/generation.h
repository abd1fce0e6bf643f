// Text or token ids from a language model.
#pragma once

#include "runner/session.h"

namespace edgeling::runner {

// Prints the answer as it comes, and ends the session.
void generate(Session& session, const GenerationOptions& options);

// Its fields of report.json, each with a comma after it.
void write_generation(Report& report, const edgeling_generation& generation, bool has_text,
                      Span<const uint64_t> step_nanoseconds);

}  // namespace edgeling::runner
