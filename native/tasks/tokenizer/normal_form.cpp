#include "tasks/tokenizer/normal_form.h"

namespace edgeling::tasks {
namespace {

// A Hangul syllable is numbered by its leading consonant, its vowel and its trailing consonant, of which 0 is none.
constexpr uint32_t kFirstSyllable = 0xAC00, kFirstLead = 0x1100, kFirstVowel = 0x1161, kNoTrail = 0x11A7;
constexpr uint32_t kLeads = 19, kVowels = 21, kTrails = 28, kSyllables = kLeads * kVowels * kTrails;

// The one character that stands for both, or kAbsent.
uint32_t composite(const NormalForm& form, uint32_t first, uint32_t second) {
  const uint32_t lead = first - kFirstLead, syllable = first - kFirstSyllable;
  const uint32_t vowel = second - kFirstVowel, trail = second - kNoTrail;
  if (lead < kLeads && vowel < kVowels) return kFirstSyllable + (lead * kVowels + vowel) * kTrails;
  if (syllable < kSyllables && syllable % kTrails == 0 && trail > 0 && trail < kTrails) return first + trail;
  return form.compositions.find(form.seconds[second], first);
}

}  // namespace

bool FormNormalizer::normalize(const NormalForm& form, Piece piece, Pieces& result) {
  edits_.clear();
  for (const Character& character : piece) {
    if (!decompose(form, character.code)) return false;
  }
  for (size_t start = 0, end = 0; start < edits_.size(); start = ++end) {
    while (end < edits_.size() && form.classes[edits_[end].code]) ++end;
    if (end - start > 1 && !sort_marks(form, start, end)) return false;
  }
  if (form.composes) compose(form);
  apply_edits(piece, edits_, result);
  return true;
}

bool FormNormalizer::decompose(const NormalForm& form, uint32_t code) {
  if (const uint32_t syllable = code - kFirstSyllable; syllable < kSyllables) {
    const uint32_t trail = syllable % kTrails;
    const Edit letters[] = {{kFirstLead + syllable / kTrails / kVowels, 0},
                            {kFirstVowel + syllable / kTrails % kVowels, 1},
                            {kNoTrail + trail, 1}};
    return edits_.append(letters, trail ? 3 : 2);
  }
  const uint32_t index = form.decomposition_indices[code];
  if (!index) return edits_.push({code, 0});
  const Bytes parts = form.decompositions[index];
  for (size_t at = 0; at < parts.size;) {
    const Utf8Sequence sequence = read_utf8(parts, at);
    if (!edits_.push({sequence.code, at ? 1 : 0})) return false;
    at += sequence.size;
  }
  return true;
}

// Marks of one class keep their order.
bool FormNormalizer::sort_marks(const NormalForm& form, size_t start, size_t end) {
  marks_.clear();
  order_.clear();
  if (!marks_.append(&edits_[start], end - start)) return false;
  for (uint32_t i = 0; i < marks_.size(); ++i) {
    if (!order_.push(form.classes[marks_[i].code], i)) return false;
  }
  for (size_t i = start; i < end; ++i) edits_[i] = marks_[order_.pop().position];
  return true;
}

// A character joins the last starter, unless a mark of its own class or a higher one stands between them.
void FormNormalizer::compose(const NormalForm& form) {
  Edit* starter = nullptr;
  uint32_t class_between = 0;
  size_t kept = 0;
  for (const Edit edit : edits_) {
    const uint32_t own_class = form.classes[edit.code];
    const bool reaches_starter = starter && (class_between == 0 || class_between < own_class);
    if (const uint32_t both = reaches_starter ? composite(form, starter->code, edit.code) : kAbsent; both != kAbsent) {
      *starter = {both, starter->growth + edit.growth - 1};
      continue;
    }
    if (own_class == 0) starter = &edits_[kept];
    class_between = own_class;
    edits_[kept++] = edit;
  }
  edits_.shrink(kept);
}

}  // namespace edgeling::tasks
