#include "tasks/generation/language_record.h"

namespace edgeling::tasks {
namespace {

constexpr uint32_t kNewestVersion = 2;

namespace language_field {
enum {
  kVersion,
  kContext,
  kStopTokens,
  kTokenizer,
  kChatTemplate,
  kSpecialTokens,
  kAppendsOnly,
  kSourceContext,
  kDecoderStart,
  kNativeTokenizer,
  kTokenBound,
  kChatForms,
  kRecommended,
  kToolTemplate,
  kVision
};
}
namespace bound_field {
enum { kLongest, kUncounted };
}

edgeling_sampling read_sampling(flat::Table table) {
  enum { kRepetitionPenalty, kTemperature, kTopK, kTopP, kMinP };
  return {sizeof(edgeling_sampling),          table.scalar<double>(kRepetitionPenalty),
          table.scalar<double>(kTemperature), table.scalar<int32_t>(kTopK),
          table.scalar<double>(kTopP),        table.scalar<double>(kMinP)};
}

}  // namespace

Status LanguageRecord::read(Bytes bytes, Message& message) {
  using namespace language_field;
  flat::Buffer buffer{bytes};
  const flat::Table root = flat::Table::root(buffer);
  const uint32_t version = root.scalar<uint32_t>(kVersion);
  if (!buffer.damaged && (version < 1 || version > kNewestVersion)) {
    return message.set(EDGELING_ERROR_PROGRAM,
                       "the file's language model has version {}. Upgrade Edgeling, or export again.", version);
  }
  const int64_t positions = root.scalar<int64_t>(kContext), source_positions = root.scalar<int64_t>(kSourceContext);
  bool valid = positions >= 1 && positions <= INT32_MAX && source_positions >= 0 && source_positions <= INT32_MAX;
  context = static_cast<size_t>(positions);
  source_context = static_cast<size_t>(source_positions);
  stop_tokens = root.vector<int64_t>(kStopTokens);
  decoder_start = root.vector<int64_t>(kDecoderStart);
  valid = valid && (source_context != 0) == (decoder_start.size != 0) && decoder_start.size <= context;

  appends_only = root.scalar<uint8_t>(kAppendsOnly);
  has_native_tokenizer = root.scalar<uint8_t>(kNativeTokenizer);
  has_python_tokenizer = root.vector<uint8_t>(kTokenizer).size;
  has_chat_template = root.text(kChatTemplate).size;
  longest_token_ = root.table(kTokenBound).scalar<uint32_t>(bound_field::kLongest);
  uncounted_bytes_ = root.table(kTokenBound).vector<uint8_t>(bound_field::kUncounted);
  const flat::Tables forms = root.tables(kChatForms);
  for (size_t i = 0; i < min(forms.size, kChatFormCount); ++i) valid = valid && chat_forms[i].read(forms[i]);
  if (const flat::Table table = root.table(kRecommended)) recommended = {read_sampling(table), true};
  sees = bool{root.table(kVision)};
  if (sees) valid = valid && !source_context && vision.read(root.table(kVision));
  if (valid && !buffer.damaged) return kOk;
  return message.set(EDGELING_ERROR_PROGRAM,
                     "the file is damaged: its language model's settings cannot be read. Export or copy it again.");
}

size_t LanguageRecord::fewest_tokens(Text text) const {
  if (!longest_token_) return 0;
  bool is_uncounted[256] = {};
  for (size_t i = 0; i < uncounted_bytes_.size; ++i) is_uncounted[uncounted_bytes_[i]] = true;
  int64_t counted = 0;
  for (size_t i = 0; i < text.size; ++i) counted += !is_uncounted[static_cast<uint8_t>(text.data[i])];
  return static_cast<size_t>(ceil_div(counted, longest_token_));
}

}  // namespace edgeling::tasks
