// A language model's request, read from the options and the files that they name.
#pragma once

#include "edgeling_tasks.h"
#include "runner/files.h"
#include "runner/generation_options.h"
#include "runner/task_input.h"

namespace edgeling::runner {

class GenerationRequest {
 public:
  GenerationRequest(const GenerationOptions& options, const edgeling_language_info& language);

  edgeling_request request{};

 private:
  void set_prompt(const GenerationOptions& options, size_t vocabulary);
  void set_stops(const GenerationOptions& options, size_t vocabulary);
  void set_sampling(const GenerationOptions& options, const edgeling_sampling* recommended);

  MappedFile prompt_file_, image_file_;
  edgeling_image image_{};
  const Text prompt_;
  const Array<int32_t> tokens_, stop_tokens_;
  const Array<MappedFile> stop_files_;
  const Array<edgeling_string> stop_texts_;
  edgeling_message messages_[2] = {};
  edgeling_sampling sampling_{};
};

}  // namespace edgeling::runner
