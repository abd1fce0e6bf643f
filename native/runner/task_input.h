// A task's input, read from the files that the options name.
#pragma once

#include "edgeling_tasks.h"
#include "runner/files.h"
#include "runner/task_options.h"

namespace edgeling::runner {

// Of a word such as photo.raw:[480,640,3]. Its pixels lie in the file.
edgeling_image read_image(char* word, MappedFile& file);

class TaskInput {
 public:
  explicit TaskInput(const TaskOptions& options);

  // Each is null unless the input is of its kind.
  const edgeling_image* image = nullptr;
  const edgeling_text* text = nullptr;
  const edgeling_audio* audio = nullptr;
  float threshold;
  edgeling_speech_options speech;

 private:
  void read_audio(char* word, const char* rate);
  void read_text(const TaskOptions& options);

  MappedFile file_, pair_file_;
  edgeling_image image_{};
  edgeling_text text_{};
  edgeling_audio audio_{};
};

}  // namespace edgeling::runner
