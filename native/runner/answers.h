// Asks a file's task, prints its answer, and writes it to the report with the fields of edgeling_tasks.h.
#pragma once

#include "runner/report.h"
#include "runner/task_input.h"

namespace edgeling::runner {

// The report gets "answer" or "embedding", and for a segmenter also "mask". Files are named after the case.
Status answer(edgeling_task* task, const TaskInput& input, size_t case_number, Report& report, edgeling_error* error);

}  // namespace edgeling::runner
