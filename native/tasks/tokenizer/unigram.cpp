#include "tasks/tokenizer/subwords.h"

namespace edgeling::tasks {
namespace {

double score_of(const SubwordModel& model, uint32_t id) {
  return id < model.scores.size / sizeof(double) ? load_unaligned<double>(&model.scores[id * sizeof(double)]) : 0;
}

// A run of unknown characters becomes one token, or its bytes, each of which then spans the whole run.
bool append_unknown(const SubwordModel& model, Piece word, uint32_t start, uint32_t end, List<Subword>& subwords) {
  const Piece run = part(word, start, end);
  if (const uint32_t id = model.find(run); id != kAbsent) return subwords.push({id, start, end});
  if (!model.can_fall_back(run)) return subwords.push({model.unknown, start, end});
  for (const Character& character : run) {
    for (uint8_t byte : Utf8Bytes(character.code)) {
      if (!subwords.push({model.fallback(byte), start, end})) return false;
    }
  }
  return true;
}

}  // namespace

// Among equal scores the earlier offer stays. Returns whether this one was taken.
bool UnigramSearch::offer(uint32_t start, uint32_t end, uint32_t id, double score) {
  const double total = paths_[start].score + score;
  const bool better = paths_[end].start == kAbsent || total > paths_[end].score;
  if (better) paths_[end] = {total, id, start};
  return better;
}

bool UnigramSearch::cut(const SubwordModel& model, Piece word, List<Subword>& subwords) {
  const uint32_t length = static_cast<uint32_t>(word.size);
  if (!paths_.assign(length + 1, {0, kAbsent, kAbsent})) return false;
  for (uint32_t start = 0; start < length; ++start) {
    bool character_is_known = false;
    for (uint32_t end = start + 1, node = Trie::kRoot; end <= length && node != kAbsent; ++end) {
      node = model.vocabulary.after_character(node, word[end - 1].code);
      const uint32_t id = model.vocabulary.value(node);
      if (id == kAbsent) continue;
      offer(start, end, id, score_of(model, id));
      character_is_known |= end == start + 1;
    }
    const bool needs_unknown = !character_is_known && offer(start, start + 1, model.unknown, model.unknown_score);
    if (needs_unknown && model.unknown == kAbsent) return subwords.push({kAbsent, start, start + 1});
  }

  // The best path is linked from its end, so its tokens are found last to first.
  best_.clear();
  for (uint32_t end = length; end > 0; end = paths_[end].start) {
    const Path& path = paths_[end];
    if (path.id == model.unknown && best_.size() && best_.last().id == model.unknown) {
      best_.last().start = path.start;
    } else if (!best_.push({path.id, path.start, end})) {
      return false;
    }
  }
  for (size_t i = best_.size(); i-- > 0;) {
    const Subword& token = best_[i];
    const bool appended = token.id == model.unknown ? append_unknown(model, word, token.start, token.end, subwords)
                                                    : subwords.push(token);
    if (!appended) return false;
  }
  return true;
}

}  // namespace edgeling::tasks
