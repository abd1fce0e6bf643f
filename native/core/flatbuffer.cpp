#include "core/flatbuffer.h"

namespace edgeling::flat {

Table Tables::operator[](size_t i) const {
  return i < size ? Table(buffer, buffer->follow(position + 4 * i)) : Table();
}

size_t Table::locate(int field) const {
  if (!position_) return 0;
  const uint64_t vtable = position_ - static_cast<uint64_t>(int64_t{buffer_->read<int32_t>(position_)});
  const unsigned entry = 4 + 2 * field;
  if (entry + 2 > buffer_->read<uint16_t>(vtable)) return 0;
  const uint16_t offset = buffer_->read<uint16_t>(vtable + entry);
  return offset ? position_ + offset : 0;
}

size_t Table::target(int field) const {
  const size_t at = locate(field);
  return at ? buffer_->follow(at) : 0;
}

}  // namespace edgeling::flat
