#include "runner/input_list.h"

#include <errno.h>

#include "core/tensor.h"

namespace edgeling::runner {
namespace {

size_t count_inputs(const edgeling_model* model, size_t method) {
  edgeling_method_info info;
  edgeling_describe_method(model, method, &info);
  return info.input_count;
}

bool is_blank(char character) { return character == ' ' || character == '\t' || character == '\r'; }

// On Windows a backslash separates folders, so only one before a double quote is an escape.
bool starts_escape(const char* text) { return text[0] == '\\' && (kWindows ? text[1] == '"' : text[1] != 0); }

void set_scalar(const char* word, edgeling_value& value) {
  char* end = nullptr;
  errno = 0;
  if (value.kind == EDGELING_KIND_STRING) {
    value.data = const_cast<char*>(word);
    value.integer = static_cast<int64_t>(strlen(word));
  } else if (value.kind == EDGELING_KIND_FLOAT) {
    value.real = strtod(word, &end);
  } else if (value.kind != EDGELING_KIND_NONE) {
    value.integer = strtoll(word, &end, 10);
    if (errno) refuse(Blame::kInput, "%s does not fit in 64 bits. Give a smaller number.", word);
  }
  if (end && (end == word || *end)) refuse(Blame::kInput, "the input '%s' stands for a scalar. Give a number.", word);
}

size_t open_and_measure(MappedFile& file, const char* path) {
  file.open(path, Blame::kInput);
  const Bytes text = text_of(file, path);
  if (text.size && memchr(text.data, 0, text.size)) {
    refuse(Blame::kInput, "%s is not text. Give a list that names the raw files, with a line for each case.", path);
  }
  return text.size;
}

}  // namespace

void take_shape(char* word, edgeling_value& tensor) {
  char* colon = strrchr(word, ':');
  if (!colon || colon[1] != '[' || word[strlen(word) - 1] != ']') return;
  tensor.rank = 0;
  for (char* at = colon + 2; *at != ']'; at += *at == ',') {
    if (*at < '0' || *at > '9' || tensor.rank == kMaxRank) {
      refuse(Blame::kInput, "'%s' does not end in a shape. Write one as x.raw:[2,3].", word);
    }
    tensor.sizes[tensor.rank++] = strtoll(at, &at, 10);
  }
  *colon = 0;
}

Case::Case(const edgeling_model* model, size_t method_index)
    : method(method_index), inputs(count_inputs(model, method)), files_(inputs.size), made_up_(inputs.size) {
  for (size_t i = 0; i < inputs.size; ++i) {
    edgeling_port_info port;
    edgeling_describe_input(model, method, i, &port);
    inputs[i] = port.value;
  }
}

Case::~Case() {
  for (MappedFile& file : files_) file.~MappedFile();
  for (void* memory : made_up_) free_aligned(memory);
}

void Case::make_up_inputs() {
  for (size_t i = 0; i < inputs.size; ++i) {
    edgeling_value& input = inputs[i];
    if (input.kind != EDGELING_KIND_TENSOR) continue;
    const DType dtype = static_cast<DType>(input.dtype);
    const DType part = !is_complex(dtype) ? dtype : dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
    const float one = 1;
    input.data = made_up_[i] = allocate_bytes(input.capacity, 1);
    for (size_t at = 0; at < input.capacity; at += element_size(dtype)) {
      convert(static_cast<uint8_t*>(input.data) + at, part, &one, DType::kFloat32, 1);
    }
  }
}

void Case::set_input(size_t index, char* word) {
  edgeling_value& input = inputs[index];
  if (input.kind != EDGELING_KIND_TENSOR) return set_scalar(word, input);
  take_shape(word, input);
  files_[index].open(word, Blame::kInput);
  input.data = files_[index].data;
  const int64_t count = Shape(input.sizes, static_cast<int>(input.rank)).numel();
  if (count < 0) refuse(Blame::kInput, "the shape of %s is too large. Correct it.", word);
  const unsigned long long wanted = static_cast<uint64_t>(count) * element_size(input.dtype);
  if (files_[index].size == wanted) return;
  refuse(Blame::kInput,
         "%s has %zu bytes, but input %zu takes %llu, as %lld elements of %s. Write it with that dtype and no header, "
         "and name a smaller shape as x.raw:[2,3].",
         word, files_[index].size, index, wanted, static_cast<long long>(count),
         dtype_name(static_cast<DType>(input.dtype)));
}

InputList::InputList(const char* path) : path_(path), text_(open_and_measure(file_, path) + 1), next_line_(text_.data) {
  if (const Bytes text = text_of(file_, path); text.size) memcpy(text_.data, text.data, text.size);
}

bool InputList::next_line() {
  for (pending_ = nullptr; !pending_; pending_ = *position_ == '#' ? nullptr : next_word()) {
    if (!(position_ = next_line_)) return false;
    next_line_ = strchr(position_, '\n');
    if (next_line_) *next_line_++ = 0;
    ++line_;
  }
  method = nullptr;
  reset = false;
  for (; pending_; pending_ = next_word()) {
    if (Text(pending_) == "--reset" && !reset) {
      reset = true;
    } else if (Text(pending_) == "--method" && !method) {
      if (!(method = next_word())) refuse(Blame::kInput, "%s:%zu: --method needs a name.", path_, line_);
    } else {
      break;
    }
  }
  return true;
}

void InputList::fill(Case& call) {
  size_t count = 0;
  for (; pending_; pending_ = next_word(), ++count) {
    if (count < call.inputs.size) call.set_input(count, pending_);
  }
  if (count == call.inputs.size) return;
  refuse(Blame::kInput,
         "%s:%zu: the line has %zu inputs, but the method takes %zu. Put a name with spaces in double quotes.", path_,
         line_, count, call.inputs.size);
}

void InputList::fill(TaskOptions& options) {
  const auto value = [&] {
    char* word = next_word();
    if (!word) refuse(Blame::kInput, "%s:%zu: %s needs a value.", path_, line_, pending_);
    return word;
  };
  for (; pending_; pending_ = next_word()) {
    if (parse_task_option(pending_, value, options)) continue;
    refuse(Blame::kInput, "%s:%zu: '%s' is no option of a task. Put a text with spaces in double quotes.", path_, line_,
           pending_);
  }
}

// Unquotes the word where it lies.
char* InputList::next_word() {
  while (is_blank(*position_)) ++position_;
  if (!*position_) return nullptr;
  char* const word = position_;
  char* end = word;
  bool quoted = false;
  for (; *position_ && (quoted || !is_blank(*position_)); ++position_) {
    if (*position_ == '"') {
      quoted = !quoted;
    } else if (starts_escape(position_)) {
      ++position_;
      *end++ = *position_ == 'n' ? '\n' : *position_;
    } else {
      *end++ = *position_;
    }
  }
  if (quoted) refuse(Blame::kInput, "%s:%zu: a quote is not closed. Write one in a name as \\\".", path_, line_);
  position_ += *position_ != 0;
  *end = 0;
  return word;
}

}  // namespace edgeling::runner
