#include "core/tensor.h"

namespace edgeling {

int64_t Shape::numel() const {
  constexpr int64_t kMostElements = INT64_MAX / 32;  // So that a count of bytes cannot overflow either.
  int64_t count = 1;
  bool empty = false;
  for (int i = 0; i < rank; ++i) {
    if (dims[i] < 0) return -1;
    empty |= dims[i] == 0;
    count = product(count, max<int64_t>(dims[i], 1));
  }
  return count > kMostElements ? -1 : empty ? 0 : count;
}

Shape Shape::strides(const uint8_t* dim_order) const {
  Shape result;
  result.rank = rank;
  int64_t stride = 1;
  for (int i = rank - 1; i >= 0; --i) {
    const int dim = dim_order ? dim_order[i] : i;
    result[dim] = stride;
    stride *= max<int64_t>(dims[dim], 1);
  }
  return result;
}

namespace {

struct Axis {
  ptrdiff_t size, to, from;  // The strides are in bytes.
};

// Square tiles keep both sides in cache when the copy is a transposition.
template <size_t kBytes>
void copy_plane(uint8_t* to, const uint8_t* from, Axis rows, Axis columns) {
  constexpr ptrdiff_t kTile = 32;
  for (ptrdiff_t top = 0; top < rows.size; top += kTile) {
    const ptrdiff_t bottom = min(top + kTile, rows.size);
    for (ptrdiff_t left = 0; left < columns.size; left += kTile) {
      const ptrdiff_t right = min(left + kTile, columns.size);
      for (ptrdiff_t r = top; r < bottom; ++r) {
        for (ptrdiff_t c = left; c < right; ++c) {
          memcpy(to + r * rows.to + c * columns.to, from + r * rows.from + c * columns.from, kBytes);
        }
      }
    }
  }
}

void copy_plane(uint8_t* to, const uint8_t* from, Axis rows, Axis columns, ptrdiff_t element) {
  if (columns.to == element && columns.from == element) {
    for (ptrdiff_t r = 0; r < rows.size; ++r) memmove(to + r * rows.to, from + r * rows.from, columns.size * element);
    return;
  }
  if (columns.size < 8 && rows.size > columns.size) return copy_plane(to, from, columns, rows, element);
  // Firmware has no cache to tile for, and little room for a loop for each size.
  if constexpr (kFirmware) {
    for (; rows.size; --rows.size, to += rows.to, from += rows.from) {
      for (ptrdiff_t byte = 0; byte < element; ++byte) {
        for (ptrdiff_t c = 0; c < columns.size; ++c) to[c * columns.to + byte] = from[c * columns.from + byte];
      }
    }
    return;
  }
  switch (element) {
    case 1: return copy_plane<1>(to, from, rows, columns);
    case 2: return copy_plane<2>(to, from, rows, columns);
    case 4: return copy_plane<4>(to, from, rows, columns);
    case 8: return copy_plane<8>(to, from, rows, columns);
    default: return copy_plane<16>(to, from, rows, columns);
  }
}

}  // namespace

void copy_strided(void* to, const int64_t* to_strides, const void* from, const int64_t* from_strides,
                  const Shape& shape, size_t element) {
  // Innermost first, with neighbours that are contiguous on both sides merged.
  const auto width = static_cast<ptrdiff_t>(element);
  const auto narrow = [](int64_t number) { return static_cast<ptrdiff_t>(number); };
  Axis axes[kMaxRank];
  int count = 0;
  for (int i = shape.rank - 1; i >= 0; --i) {
    if (shape[i] == 0) return;
    if (shape[i] == 1) continue;
    const Axis axis{narrow(shape[i]), narrow(to_strides[i]) * width, narrow(from_strides[i]) * width};
    Axis* inner = count ? &axes[count - 1] : nullptr;
    if (inner && axis.to == inner->to * inner->size && axis.from == inner->from * inner->size) {
      inner->size *= axis.size;
    } else {
      axes[count++] = axis;
    }
  }
  while (count < 2) axes[count++] = {1, width, width};
  for (int i = 2; i < count; ++i) {
    if (axes[i].from != width && axes[i].to != width) continue;
    const Axis dense = axes[i];
    axes[i] = axes[1];
    axes[1] = dense;
    break;
  }

  ptrdiff_t index[kMaxRank] = {}, to_offset = 0, from_offset = 0;
  for (;;) {
    copy_plane(static_cast<uint8_t*>(to) + to_offset, static_cast<const uint8_t*>(from) + from_offset, axes[1], axes[0],
               width);
    int i = 2;
    for (; i < count && ++index[i] == axes[i].size; ++i) {
      index[i] = 0;
      to_offset -= axes[i].to * (axes[i].size - 1);
      from_offset -= axes[i].from * (axes[i].size - 1);
    }
    if (i == count) return;
    to_offset += axes[i].to;
    from_offset += axes[i].from;
  }
}

}  // namespace edgeling
