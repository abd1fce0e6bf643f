// `Steps` for src/edgeling/tasks/steps.py, which runs the model itself. No header has these, and no promise covers
// them.
#include "tasks/steps.h"

using namespace edgeling;
using namespace edgeling::tasks;

extern "C" {

EDGELING_API Status edgeling_steps_open(const Parts* parts, const edgeling_options* options, Steps** steps,
                                        edgeling_error* error) {
  Message message(error);
  Status status;
  *steps = Steps::open(*parts, options, status, message);
  return status;
}

EDGELING_API void edgeling_steps_close(Steps* steps) { steps->close(); }

EDGELING_API Status edgeling_steps_begin(Steps* steps, const Request* request, edgeling_error* error) {
  Message message(error);
  return steps->begin(*request, message);
}

EDGELING_API const char* edgeling_steps_method_of(const Steps* steps, size_t call) { return steps->method_of(call); }

EDGELING_API Status edgeling_steps_prepare(Steps* steps, size_t call, Span<const edgeling_value>* inputs,
                                           edgeling_error* error) {
  Message message(error);
  return steps->prepare(call, *inputs, message);
}

EDGELING_API Status edgeling_steps_take(Steps* steps, const edgeling_value* outputs, size_t count, Answer* answer,
                                        edgeling_error* error) {
  Message message(error);
  EL_TRY(steps->take({outputs, count}, message));
  *answer = steps->answer;
  return kOk;
}

}  // extern "C"
