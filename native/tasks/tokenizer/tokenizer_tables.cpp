#include "tasks/tokenizer/tokenizer_tables.h"

namespace edgeling::tasks {
namespace {

constexpr uint32_t kSupportedVersion = 1;
constexpr size_t kMostSteps = 256, kMostFrameParts = 256;

enum Field {
  kVersion,
  kRawTokens,
  kNormalizer,
  kNormalizedTokens,
  kPreTokenizer,
  kModel,
  kFrames,
  kTruncatesLeft,
  kTrimsOffsets,
  kKeepsPrefixSpace,
  kTrimmedCharacters,
  kSpellings,
  kTokenKinds,
  kDecoder
};
enum FrameField { kParts, kTypes };

Status refuse_as_damaged(Message& message) {
  return message.set(EDGELING_ERROR_PROGRAM,
                     "the tokenizer's tables are damaged. Copy the file again, or export it again.");
}

Status read_steps(flat::Tables tables, List<Step>& steps, Memory& memory, Message& message) {
  steps.clear();
  if (tables.size > kMostSteps) return refuse_as_damaged(message);
  if (!steps.reserve(tables.size)) return memory.report(message);
  for (size_t i = 0; i < tables.size; ++i) {
    const Step step(tables[i]);
    if (!step.is_valid() || !steps.push(step)) return refuse_as_damaged(message);
  }
  return kOk;
}

}  // namespace

size_t Frame::framing_count() const {
  size_t count = 0;
  for (size_t i = 0; i < parts.size(); ++i) count += parts[i] >= kFirstId;
  return count;
}

bool TokenizerTables::recognizes(Bytes bytes) { return bytes.size >= 8 && memcmp(bytes.data + 4, "ELTK", 4) == 0; }

Status TokenizerTables::open(Bytes bytes, Memory& memory, Message& message) {
  if (!recognizes(bytes)) {
    return message.set(EDGELING_ERROR_PROGRAM,
                       "these bytes are not a tokenizer's tables. Pass a file's named data 'edgeling.tokenizer', or "
                       "what compile_tokenizer returns.");
  }
  flat::Buffer buffer{bytes};
  const flat::Table root = flat::Table::root(buffer);
  const uint32_t version = root.scalar<uint32_t>(kVersion);
  if (buffer.damaged || !version) return refuse_as_damaged(message);
  if (version != kSupportedVersion) {
    return message.set(EDGELING_ERROR_PROGRAM,
                       "the tokenizer's tables have version {}, and this runtime reads version {}. Update the runtime.",
                       version, kSupportedVersion);
  }

  EL_TRY(read_steps(root.tables(kNormalizer), normalizer, memory, message));
  EL_TRY(read_steps(root.tables(kPreTokenizer), pre_tokenizer, memory, message));
  EL_TRY(read_steps(root.tables(kDecoder), decoder, memory, message));
  raw_tokens = AddedTokens(root.table(kRawTokens));
  normalized_tokens = AddedTokens(root.table(kNormalizedTokens));
  model = SubwordModel(root.table(kModel));
  for (size_t i = 0; i < 4; ++i) {
    const flat::Table table = root.tables(kFrames)[i];
    const Frame frame{Numbers(table.table(kParts)), Numbers(table.table(kTypes))};
    if (!table || frame.parts.size() > kMostFrameParts) return refuse_as_damaged(message);
    frames[i / 2][i % 2] = frame;
  }
  truncates_left = root.scalar<uint8_t>(kTruncatesLeft);
  trims_offsets = root.scalar<uint8_t>(kTrimsOffsets);
  keeps_prefix_space = root.scalar<uint8_t>(kKeepsPrefixSpace);
  trimmed_characters = RangeMap(root.table(kTrimmedCharacters));
  spellings = Strings(root.table(kSpellings));
  token_kinds = RangeMap(root.table(kTokenKinds));
  return buffer.damaged || model.kind > SubwordModel::Kind::kUnigram ? refuse_as_damaged(message) : kOk;
}

}  // namespace edgeling::tasks
