#include "tasks/text_input.h"

namespace edgeling::tasks {
namespace {

Text text_of(const char* utf8, size_t size) { return size ? Text(utf8, size) : Text(utf8); }

}  // namespace

Status TextInput::prepare(const Record& record, const edgeling_text& text, Message& message) {
  if (text.pair && record.kind != EDGELING_TASK_TEXT_CLASSIFICATION) {
    return message.set(EDGELING_ERROR_INPUT, "the file {}, and only a classifier takes a pair. Give one text.",
                       describe_task(record.kind));
  }
  EL_TRY(tokenize(record.text, text, message));
  bool filled = numbers_.resize(record.text.length.at_least(tokens.size())) &&
                fill(mask, {Role::kMask, DType::kFloat32, Shape::of(1)}, 0);
  for (size_t i = 0; i < record.input_count; ++i)
    filled = filled && fill(tensors[i], record.inputs[i], record.text.padding_id);
  return filled ? kOk : memory_.report(message);
}

Status TextInput::tokenize(const TextSteps& steps, const edgeling_text& text, Message& message) {
  if (!text.utf8) return message.set(EDGELING_ERROR_INPUT, "the text's utf8 is NULL. Point it to the text.");
  EncodeRequest request;
  request.text = text_of(text.utf8, text.size);
  if (text.pair) request.pair = {text_of(text.pair, text.pair_size), true};
  if (steps.prefix.size) {
    prefixed_.clear();
    if (!prefixed_.append(steps.prefix.data, steps.prefix.size) ||
        !prefixed_.append(request.text.data, request.text.size)) {
      return memory_.report(message);
    }
    request.text = {prefixed_.data(), prefixed_.size()};
  }
  const size_t most = static_cast<size_t>(steps.length.at_most(steps.length.most));
  request.most_tokens = text.truncate ? most : 0;
  EL_TRY(tokenizer.encode(request, tokens, message));
  if (tokens.size() > most) {
    return message.set(EDGELING_ERROR_INPUT,
                       "the text has {} tokens, but the model takes at most {}. Shorten it, or ask to truncate it.",
                       tokens.size(), most);
  }
  if (!tokens.size())
    return message.set(EDGELING_ERROR_INPUT, "the text has no tokens, and the model needs one. Give some words.");
  return kOk;
}

bool TextInput::fill(InputTensor& tensor, const Input& input, int64_t padding_id) {
  const int64_t length = static_cast<int64_t>(numbers_.size());
  if (!tensor.start(input, Shape::of(length))) return false;
  for (size_t i = 0; i < numbers_.size(); ++i) {
    const bool is_padding = i >= tokens.size();
    if (input.role == Role::kMask) {
      numbers_[i] = !is_padding;
    } else if (input.role == Role::kTokenTypes) {
      numbers_[i] = is_padding ? 0 : tokens[i].type;
    } else if (input.role == Role::kPositions) {
      numbers_[i] = static_cast<int64_t>(i);
    } else {
      numbers_[i] = is_padding ? padding_id : tokens[i].id;
    }
  }
  tensor.write(0, numbers_.data(), DType::kInt64, length);
  tensor.finish();
  return true;
}

}  // namespace edgeling::tasks
