// A loaded model, whose calls are timed and written to the report as the options ask.
#pragma once

#include "edgeling_tasks.h"
#include "runner/files.h"
#include "runner/input_list.h"
#include "runner/options.h"
#include "runner/report.h"

namespace edgeling::runner {

class Session {
 public:
  // The program is the file, or a part of it.
  Session(const Options& options, const MappedFile& file, Bytes program);
  ~Session() { task_ ? edgeling_task_free(task_) : edgeling_free(model); }

  // Null stands for --method, or else for `forward` or the only one.
  size_t find_method(const char* name) const;
  size_t output_count(size_t method) const;

  // After a call that is made without `run` or `time`.
  void require_unchanged_file() const { file_.require_unchanged(); }

  // The outputs last until the next call.
  void run(const Case& call, const Array<edgeling_value>& outputs);
  // Ends the case that `run` began, with the timed calls. Each starts from the initial state.
  void time(const Case& call, const Array<edgeling_value>& outputs);
  // A whole case, by the file's task.
  void ask(const TaskOptions& options);
  // After a generation, with the time of each of its steps.
  void finish(const edgeling_generation* generation = nullptr, Span<const uint64_t> step_nanoseconds = {});

  edgeling_task* task() const { return task_; }

  edgeling_model* model = nullptr;

 private:
  uint64_t call_once(const Case& call, const Array<edgeling_value>& outputs);
  void write_outputs(uint64_t nanoseconds, Span<const edgeling_value> outputs);
  static void write_result(void* session, size_t instruction, size_t position, const edgeling_value* value);

  const Options& options_;
  const MappedFile& file_;
  Report report_;
  edgeling_task* task_ = nullptr;  // If there is one, it owns the model.
  const edgeling_plugin* plugins_[kMostPlugins] = {};
  uint64_t load_nanoseconds_ = 0;
  size_t case_ = 0, results_ = 0;
};

}  // namespace edgeling::runner
