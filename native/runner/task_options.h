// What a file's task is asked, on the command line or on a line of the input list.
#pragma once

#include "core/base.h"

namespace edgeling::runner {

struct TaskOptions {
  // One of these four is the input.
  char* image = nullptr;  // A raw file with its shape.
  char* audio = nullptr;  // Likewise.
  const char* text = nullptr;
  const char* text_file = nullptr;

  const char* pair_file = nullptr;
  const char* rate = nullptr;
  const char* threshold = "0.5";
  const char* language = nullptr;
  bool truncate = false, translate = false;

  int input_count() const { return !!image + !!audio + !!text + !!text_file; }
};

// Whether the option is one for a task. `value` gives the next word.
template <class Next>
bool parse_task_option(Text word, const Next& value, TaskOptions& options) {
  if (word == "--image") {
    options.image = value();
  } else if (word == "--audio") {
    options.audio = value();
  } else if (word == "--text") {
    options.text = value();
  } else if (word == "--text-file") {
    options.text_file = value();
  } else if (word == "--pair-file") {
    options.pair_file = value();
  } else if (word == "--rate") {
    options.rate = value();
  } else if (word == "--threshold") {
    options.threshold = value();
  } else if (word == "--truncate") {
    options.truncate = true;
  } else if (word == "--language") {
    options.language = value();
  } else if (word == "--translate") {
    options.translate = true;
  } else {
    return false;
  }
  return true;
}

}  // namespace edgeling::runner
