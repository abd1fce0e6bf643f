// Error text, built without allocation.
#pragma once

#include "core/tensor.h"

namespace edgeling {

// What may stand for a `{}`: an integer, text, a dtype or a shape. A call passes each one's address, and one word with
// their kinds, so that there is no code for each combination of types. That is a fifth of the core's size in firmware.
enum class Detail : uint32_t { kCharacters = 1, kPointer, kText, kDType, kShape, kTensor, kSigned = 8, kUnsigned = 12 };

// An integer's kind also has the logarithm of its size. The shift, which is zero, refuses a float.
template <class T>
constexpr Detail kDetailOf = static_cast<Detail>((T(-1) < T(1) ? 8 : 12) + __builtin_ctz(sizeof(T)) + (T(1) >> 1));
template <size_t kLength>
constexpr Detail kDetailOf<char[kLength]> = Detail::kCharacters;
template <>
inline constexpr Detail kDetailOf<char*> = Detail::kPointer;
template <>
inline constexpr Detail kDetailOf<const char*> = Detail::kPointer;
template <>
inline constexpr Detail kDetailOf<Text> = Detail::kText;
template <>
inline constexpr Detail kDetailOf<DType> = Detail::kDType;
template <>
inline constexpr Detail kDetailOf<Shape> = Detail::kShape;
template <>
inline constexpr Detail kDetailOf<Tensor> = Detail::kTensor;

// Writes to the caller's edgeling_error, if there is one. Text past its end is dropped.
class Message {
 public:
  explicit Message(edgeling_error* error) : error_(error) {
    if (error_) error_->message[0] = 0;
  }

  // Replaces the text, and returns the status.
  template <class... Details>
  Status set(Status status, const char* format, const Details&... details) {
    write(kinds<Details...>() | kReplace, format, static_cast<const void*>(&details)...);
    return status;
  }

  // Puts more text before what is there, and returns the status.
  template <class... Details>
  Status prefix(Status status, const char* format, const Details&... details) {
    write(kinds<Details...>(), format, static_cast<const void*>(&details)...);
    return status;
  }

 private:
  static constexpr uint32_t kReplace = 1;

  // Four bits for each, above the flag.
  template <class... Details>
  static constexpr uint32_t kinds() {
    static_assert(sizeof...(Details) < 8);
    [[maybe_unused]] uint32_t word = 0, shift = 1;
    ((word |= static_cast<uint32_t>(kDetailOf<Details>) << shift, shift += 4), ...);
    return word;
  }

  __attribute__((cold)) void write(uint32_t kinds, const char* format, ...);

  edgeling_error* error_;
};

}  // namespace edgeling
