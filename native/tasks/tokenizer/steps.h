// The few operations that normalizers, pre-tokenizers and decoders are all compiled to. Each turns pieces into pieces.
#pragma once

#include "tasks/tokenizer/charsmap.h"
#include "tasks/tokenizer/normal_form.h"
#include "tasks/tokenizer/pattern.h"

namespace edgeling::tasks {

// tokenizing/records.py describes the kinds, and the fields that each uses.
struct Step {
  enum class Kind : uint8_t {
    kMap,
    kNormalForm,
    kCharsmap,
    kReplace,
    kPrepend,
    kSplit,
    kWriteStandIns,
    kReadStandIns,
    kReadFallbackBytes,
    kFuse
  };
  enum class Scope : uint8_t { kAll, kFirst, kAllButFirst, kLast, kAllButLast, kStartOfText };
  enum class Delimiter : uint8_t { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };

  explicit Step(flat::Table table);
  bool is_valid() const;

  Kind kind;
  Scope scope;
  Bytes text;
  bool unless_present;
  Pattern pattern;
  Delimiter delimiter;
  bool inverted;
  RangeMap image_indices;
  Strings images;
  NormalForm normal_form;
  Charsmap charsmap;
};

// Holds the working memory of steps.
class StepRunner {
 public:
  explicit StepRunner(Memory& memory);

  // Empty, for the caller to fill before `run`.
  Pieces& input(bool keep_empty);

  // The result lasts until the next call of `input`.
  Status run(const List<Step>& steps, const Pieces*& result, Message& message);

 private:
  bool apply(const Step& step, const Pieces& pieces, Pieces& result);
  bool apply_to_piece(const Step& step, Piece piece, Pieces& result);
  bool replace(const Step& step, Piece piece, Pieces& result);
  bool split(const Step& step, Piece piece, Pieces& result);

  Memory& memory_;
  Pieces pieces_[2];  // Steps read one and write the other, in turns.
  Matcher matcher_;
  FormNormalizer form_normalizer_;
  List<Edit> edits_;
  List<uint8_t> bytes_;
};

}  // namespace edgeling::tasks
