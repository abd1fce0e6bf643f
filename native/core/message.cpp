#include "core/message.h"

#include <stdarg.h>

namespace edgeling {
namespace {

class Writer {
 public:
  explicit Writer(edgeling_error& error) : next_(error.message), last_(error.message + sizeof error.message - 1) {}
  ~Writer() { *next_ = 0; }

  // Text from a file may hold anything, and the message may go to a terminal.
  void put(char c) {
    if (next_ < last_) *next_++ = static_cast<uint8_t>(c) < ' ' ? '?' : c;
  }

  void put(Text text) {
    for (size_t i = 0; i < text.size; ++i) put(text.data[i]);
  }

  void put_integer(int64_t value) {
    if (value < 0) put('-');
    uint64_t magnitude = value < 0 ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value);
    char digits[20];
    int count = 0;
    do {
      digits[count++] = static_cast<char>('0' + magnitude % 10);
    } while (magnitude /= 10);
    while (count) put(digits[--count]);
  }

  void put_sizes(const int64_t* sizes, int rank) {
    put('[');
    for (int i = 0; i < rank; ++i) {
      if (i) put(", ");
      put_integer(sizes[i]);
    }
    put(']');
  }

  void put_detail(Detail kind, const void* detail) {
    switch (kind) {
      case Detail::kCharacters: return put(static_cast<const char*>(detail));
      case Detail::kPointer: return put(*static_cast<const char* const*>(detail));
      case Detail::kText: return put(*static_cast<const Text*>(detail));
      case Detail::kDType: return put(dtype_name(*static_cast<const DType*>(detail)));
      case Detail::kShape:
        return put_sizes(static_cast<const Shape*>(detail)->dims, static_cast<const Shape*>(detail)->rank);
      case Detail::kTensor:
        return put_sizes(static_cast<const Tensor*>(detail)->sizes, static_cast<const Tensor*>(detail)->rank);
      default: break;
    }
    // Like the file, the processor is little-endian.
    const size_t size = size_t{1} << (static_cast<uint32_t>(kind) & 3);
    const bool negative = kind < Detail::kUnsigned && static_cast<const int8_t*>(detail)[size - 1] < 0;
    int64_t number = negative ? -1 : 0;
    memcpy(&number, detail, size);
    put_integer(number < 0 && !negative ? INT64_MAX : number);
  }

 private:
  char* next_;
  char* last_;
};

}  // namespace

void Message::write(uint32_t kinds, const char* format, ...) {
  if (!error_) return;
  if (kinds & kReplace) error_->message[0] = 0;
  const edgeling_error earlier = *error_;
  Writer writer(*error_);
  va_list details;
  va_start(details, format);
  for (kinds >>= 1; *format; ++format) {
    if (format[0] == '{' && format[1] == '}' && kinds) {
      writer.put_detail(static_cast<Detail>(kinds & 15), va_arg(details, const void*));
      kinds >>= 4;
      ++format;
    } else {
      writer.put(*format);
    }
  }
  va_end(details);
  writer.put(earlier.message);
}

}  // namespace edgeling
