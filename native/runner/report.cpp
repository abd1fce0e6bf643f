#include "runner/report.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>

#include "core/tensor.h"

namespace edgeling::runner {
namespace {

constexpr size_t kLongestName = 128;
constexpr char kReport[] = "report.json", kPartialReport[] = "report.json.part";

}  // namespace

Report::Report(const char* folder) : folder_(folder), path_(folder ? strlen(folder) + kLongestName : 0) {
  if (!folder) return;
  if (!make_folder(folder) && errno != EEXIST) refuse_write(folder);
  if (!remove_file(path(kReport)) && errno != ENOENT) refuse_write(path_.data);
  if (!(file_ = create_file(path(kPartialReport)))) refuse_write(path_.data);
}

const char* Report::path(const char* name) {
  snprintf(path_.data, path_.size, "%s/%s", folder_, name);
  return path_.data;
}

void Report::print(const char* format, ...) {
  if (!file_) return;
  va_list details;
  va_start(details, format);
  const int written = vfprintf(file_, format, details);
  va_end(details);
  if (written < 0) refuse_write(path(kReport));
}

void Report::print_numbers(Span<const uint64_t> numbers) {
  print("[");
  for (size_t i = 0; i < numbers.size; ++i) print("%s%llu", i ? "," : "", static_cast<unsigned long long>(numbers[i]));
  print("]");
}

void Report::print_text(Text utf8) {
  print("\"");
  for (size_t i = 0; i < utf8.size; ++i) {
    const unsigned char byte = static_cast<unsigned char>(utf8.data[i]);
    byte < ' ' || byte == '"' || byte == '\\' ? print("\\u%04x", byte) : print("%c", byte);
  }
  print("\"");
}

void Report::print_field(const char* key, float number) {
  print(R"(,"%s":)", key);
  if (isfinite(number)) return print("%.17e", number);
  print("%s", isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
}

void Report::add_value(const char* name, const edgeling_value& value) {
  if (!file_) return;
  constexpr const char* kKinds[] = {"tensor", "none", "int", "float", "bool", "str"};
  print(R"("file":"%s","kind":"%s")", name, kKinds[value.kind]);
  if (value.kind == EDGELING_KIND_TENSOR) {
    const Shape shape(value.sizes, static_cast<int>(value.rank));
    print(R"(,"dtype":"%s","shape":)", dtype_name(static_cast<DType>(value.dtype)));
    print_numbers({reinterpret_cast<const uint64_t*>(shape.dims), static_cast<size_t>(shape.rank)});
    write_file(path(name), value.data, static_cast<size_t>(shape.numel()) * element_size(value.dtype));
  } else if (value.kind == EDGELING_KIND_STRING) {
    write_file(path(name), value.data, static_cast<size_t>(value.integer));
  } else if (value.kind == EDGELING_KIND_FLOAT) {
    write_file(path(name), &value.real, sizeof value.real);
  } else {
    write_file(path(name), &value.integer, value.kind == EDGELING_KIND_NONE ? 0 : sizeof value.integer);
  }
}

void Report::finish() {
  if (!file_) return;
  const Array<char> partial(path_.size);
  memcpy(partial.data, path(kPartialReport), path_.size);
  path(kReport);
  if (fclose(file_) || !replace_file(path_.data, partial.data)) refuse_write(path_.data);
}

}  // namespace edgeling::runner
