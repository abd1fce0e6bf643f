#include "tasks/generation/vision_record.h"

namespace edgeling::tasks {
namespace {

constexpr int64_t kMostImageSide = 4096;
constexpr int32_t kMostTileTokens = 1 << 16;

namespace vision_field {
enum { kImageToken, kTileTokens, kTileSide, kLongestSide, kSplits, kFilter, kResizer, kLayouts, kChatForm };
}
namespace layout_field {
enum { kRows, kColumns, kTokens };
}

}  // namespace

bool VisionRecord::read(flat::Table table) {
  using namespace vision_field;
  image_token = table.scalar<int32_t>(kImageToken);
  tile_tokens = table.scalar<int32_t>(kTileTokens);
  tile_side = table.scalar<int32_t>(kTileSide);
  longest_side = table.scalar<int32_t>(kLongestSide);
  splits = table.scalar<uint8_t>(kSplits);
  filter = table.scalar<Filter>(kFilter);
  resizer = table.scalar<Resizer>(kResizer);
  const flat::Tables layouts = table.tables(kLayouts);
  for (size_t i = 0; i < layouts.size; ++i) {
    const flat::Table each = layouts[i];
    const int64_t rows = each.scalar<uint8_t>(layout_field::kRows);
    const int64_t columns = each.scalar<uint8_t>(layout_field::kColumns);
    if (max(rows, columns) > kMostTilesAcross) return false;
    layouts_[rows * (kMostTilesAcross + 1) + columns] = each.vector<int32_t>(layout_field::kTokens);
  }
  const auto is_side = [](int64_t side) { return side >= 1 && side <= kMostImageSide; };
  return image_token >= 0 && tile_tokens >= 1 && tile_tokens <= kMostTileTokens && is_side(tile_side) &&
         is_side(longest_side) && (!splits || longest_side <= kMostTilesAcross * tile_side) &&
         filter <= Filter::kLanczos && resizer <= Resizer::kTorch && chat_form.read(table.table(kChatForm));
}

}  // namespace edgeling::tasks
