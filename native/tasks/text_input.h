// From a text to the model's inputs.
#pragma once

#include "tasks/input_tensor.h"
#include "tasks/tokenizer/tokenizer.h"

namespace edgeling::tasks {

class TextInput {
 public:
  explicit TextInput(Memory& memory)
      : tokenizer(memory),
        tokens(memory),
        tensors{InputTensor(memory), InputTensor(memory), InputTensor(memory), InputTensor(memory)},
        mask(memory),
        memory_(memory),
        prefixed_(memory),
        numbers_(memory) {}

  Status prepare(const Record& record, const edgeling_text& text, Message& message);

  Tokenizer tokenizer;
  List<Token> tokens;
  InputTensor tensors[kMostInputs];
  InputTensor mask;  // For the finishing program, whether or not the model takes one: float32 [1, length].

 private:
  Status tokenize(const TextSteps& steps, const edgeling_text& text, Message& message);
  bool fill(InputTensor& tensor, const Input& input, int64_t padding_id);

  Memory& memory_;
  List<char> prefixed_;
  List<int64_t> numbers_;  // One for each position, padding included.
};

}  // namespace edgeling::tasks
