#include "tasks/tokenizer/steps.h"

#include "tasks/tokenizer/byte_tokens.h"

namespace edgeling::tasks {
namespace {

enum Field {
  kKind,
  kScope,
  kText,
  kUnlessPresent,
  kPattern,
  kDelimiter,
  kInverted,
  kImageIndices,
  kImages,
  kNormalForm,
  kCharsmap
};

// So that a position, even in bytes, fits 32 bits.
constexpr size_t kMostCharacters = size_t{1} << 29;

// In an image, this byte stands for the character itself. So all Chinese characters share one image.
constexpr uint8_t kItself = 0xFF;

bool is_in_scope(Step::Scope scope, const Pieces& pieces, size_t i) {
  switch (scope) {
    case Step::Scope::kAll: return true;
    case Step::Scope::kFirst: return i == 0;
    case Step::Scope::kAllButFirst: return i > 0;
    case Step::Scope::kLast: return i + 1 == pieces.count();
    case Step::Scope::kAllButLast: return i + 1 < pieces.count();
    case Step::Scope::kStartOfText: return pieces[i].size && pieces[i][0].start == 0;
  }
  return false;
}

void map_characters(const Step& step, Piece piece, Pieces& result) {
  for (const Character& character : piece) {
    const uint32_t index = step.image_indices[character.code];
    if (!index) {
      result.add(character);
      continue;
    }
    const Bytes image = step.images[index];
    for (size_t at = 0; at < image.size && result.complete();) {
      const Utf8Sequence sequence = read_utf8(image, at);
      result.add(Character{image[at] == kItself ? character.code : sequence.code, character.start, character.end});
      at += sequence.size;
    }
  }
}

void prepend(const Step& step, Piece piece, Pieces& result) {
  const Character first = piece.size ? piece[0] : Character{};
  const bool present = piece.size && step.text.size && read_utf8(step.text, 0).code == first.code;
  if (!(step.unless_present && present)) result.add_utf8(step.text, first);
  result.add(piece);
}

// Whether a piece ends between two stretches of text, each of which is a delimiter or what lies between delimiters.
bool cuts_between(Step::Delimiter rule, bool delimiter_before, bool delimiter_after) {
  switch (rule) {
    case Step::Delimiter::kMergedWithPrevious: return delimiter_before || !delimiter_after;
    case Step::Delimiter::kMergedWithNext: return !delimiter_before || delimiter_after;
    case Step::Delimiter::kContiguous: return delimiter_before != delimiter_after;
    default: return true;
  }
}

}  // namespace

Step::Step(flat::Table table)
    : kind(table.scalar<Kind>(kKind)),
      scope(table.scalar<Scope>(kScope)),
      text(bytes_field(table, kText)),
      unless_present(table.scalar<uint8_t>(kUnlessPresent)),
      pattern(table.table(kPattern)),
      delimiter(table.scalar<Delimiter>(kDelimiter)),
      inverted(table.scalar<uint8_t>(kInverted)),
      image_indices(table.table(kImageIndices)),
      images(table.table(kImages)),
      normal_form(table.table(kNormalForm)),
      charsmap(table.table(kCharsmap)) {}

bool Step::is_valid() const {
  return kind <= Kind::kFuse && scope <= Scope::kStartOfText && delimiter <= Delimiter::kContiguous &&
         pattern.program.size() <= Pattern::kMostInstructions;
}

StepRunner::StepRunner(Memory& memory)
    : memory_(memory),
      pieces_{Pieces(memory), Pieces(memory)},
      matcher_(memory),
      form_normalizer_(memory),
      edits_(memory),
      bytes_(memory) {}

Pieces& StepRunner::input(bool keep_empty) {
  pieces_[0].reset(keep_empty);
  return pieces_[0];
}

Status StepRunner::run(const List<Step>& steps, const Pieces*& result, Message& message) {
  for (size_t done = 0;; ++done) {
    Pieces &current = pieces_[done % 2], &next = pieces_[(done + 1) % 2];
    if (!current.complete()) return memory_.report(message);
    if (current.whole().size > kMostCharacters) {
      return message.set(EDGELING_ERROR_INPUT,
                         "the tokenizer makes more than {} characters of the text. Give it in parts.", kMostCharacters);
    }
    result = &current;
    if (done == steps.size()) return kOk;
    next.reset(current.keeps_empty());
    if (!apply(steps[done], current, next)) return memory_.report(message);
  }
}

bool StepRunner::apply(const Step& step, const Pieces& pieces, Pieces& result) {
  if (step.kind == Step::Kind::kReadStandIns) return read_stand_ins(pieces, bytes_, result);
  if (step.kind == Step::Kind::kReadFallbackBytes) return read_fallback_bytes(pieces, bytes_, result);
  if (step.kind == Step::Kind::kFuse) {
    result.add(pieces.whole());
    result.end_piece();
    return true;
  }
  for (size_t i = 0; i < pieces.count() && result.complete(); ++i) {
    if (!is_in_scope(step.scope, pieces, i)) {
      result.add(pieces[i]);
    } else if (!apply_to_piece(step, pieces[i], result)) {
      return false;
    }
    result.end_piece();
  }
  return true;
}

bool StepRunner::apply_to_piece(const Step& step, Piece piece, Pieces& result) {
  switch (step.kind) {
    case Step::Kind::kMap: map_characters(step, piece, result); return true;
    case Step::Kind::kNormalForm: return form_normalizer_.normalize(step.normal_form, piece, result);
    case Step::Kind::kCharsmap: return step.charsmap.normalize(piece, edits_, result);
    case Step::Kind::kReplace: return replace(step, piece, result);
    case Step::Kind::kPrepend: prepend(step, piece, result); return true;
    case Step::Kind::kSplit: return split(step, piece, result);
    default: write_stand_ins(piece, result); return true;
  }
}

// The new text comes from where the match's last character did.
bool StepRunner::replace(const Step& step, Piece piece, Pieces& result) {
  if (!matcher_.find_all(step.pattern, piece)) return false;
  size_t done = 0;
  for (const Matcher::Match& match : matcher_.matches()) {
    result.add(part(piece, done, match.start));
    result.add_utf8(step.text, piece[match.end - 1]);
    done = match.end;
  }
  result.add(part(piece, done, piece.size));
  return true;
}

bool StepRunner::split(const Step& step, Piece piece, Pieces& result) {
  if (!matcher_.find_all(step.pattern, piece)) return false;
  size_t done = 0;
  bool delimiter_before = false;
  const auto add_until = [&](size_t end, bool matched) {
    if (end == done) return;
    const bool delimiter = matched != step.inverted;
    if (done && cuts_between(step.delimiter, delimiter_before, delimiter)) result.end_piece();
    if (!delimiter || step.delimiter != Step::Delimiter::kRemoved) result.add(part(piece, done, end));
    delimiter_before = delimiter;
    done = end;
  };
  for (const Matcher::Match& match : matcher_.matches()) {
    add_until(match.start, false);
    add_until(match.end, true);
  }
  add_until(piece.size, false);
  return true;
}

}  // namespace edgeling::tasks
