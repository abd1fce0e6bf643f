// The text file that names each case's inputs. docs/devices.md has its syntax.
#pragma once

#include "runner/files.h"
#include "runner/task_options.h"

namespace edgeling::runner {

// Cuts a trailing ":[2,3]" off the word, and gives the tensor those sizes.
void take_shape(char* word, edgeling_value& tensor);

// The inputs of one call, and the memory that they point to.
class Case {
 public:
  Case(const edgeling_model* model, size_t method_index);
  ~Case();

  // Each tensor is all ones, at its largest size, and each scalar is as it was at export.
  void make_up_inputs();
  // A word is a raw file for a tensor, and the value itself for a scalar.
  void set_input(size_t index, char* word);

  const size_t method;
  const Array<edgeling_value> inputs;

 private:
  const Array<MappedFile> files_;
  const Array<void*> made_up_;
};

class InputList {
 public:
  explicit InputList(const char* path);

  // Moves to the next line that has a word, and reads the options that lead it.
  bool next_line();
  // Takes the rest of the line as the case's inputs.
  void fill(Case& call);
  void fill(TaskOptions& options);

  const char* method = nullptr;
  bool reset = false;

 private:
  char* next_word();

  const char* path_;
  MappedFile file_;
  const Array<char> text_;
  char* next_line_;
  char* position_ = nullptr;
  char* pending_ = nullptr;
  size_t line_ = 0;
};

}  // namespace edgeling::runner
