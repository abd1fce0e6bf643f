#include "core/message.h"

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

  void put_detail(const Detail& detail) {
    if (detail.kind == Detail::Kind::kInteger) return put_integer(detail.number);
    if (detail.kind == Detail::Kind::kText) {
      return put(Text(static_cast<const char*>(detail.pointer), static_cast<size_t>(detail.number)));
    }
    put('[');
    for (int64_t i = 0; i < detail.number; ++i) {
      if (i) put(", ");
      put_integer(static_cast<const int64_t*>(detail.pointer)[i]);
    }
    put(']');
  }

 private:
  char* next_;
  char* last_;
};

}  // namespace

void Message::insert(const char* format, Span<const Detail> details) {
  if (!error_) return;
  const edgeling_error earlier = *error_;
  Writer writer(*error_);
  for (size_t used = 0; *format; ++format) {
    if (format[0] == '{' && format[1] == '}' && used < details.size) {
      writer.put_detail(details[used++]);
      ++format;
    } else {
      writer.put(*format);
    }
  }
  writer.put(earlier.message);
}

}  // namespace edgeling
