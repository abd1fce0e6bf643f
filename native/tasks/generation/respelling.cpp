#include "tasks/generation/respelling.h"

#include "tasks/generation/texts.h"

namespace edgeling::tasks {
namespace {

constexpr size_t kLeadTokens = 4;    // Enough to reach the start of a character.
constexpr size_t kMostTokens = 128;  // Of both spellings together. Two of one text agree again within a word or so.

// One of two spellings, from the token at which they part. It is decoded after the last tokens that they share.
class Spelling {
 public:
  Spelling(Span<const int32_t> tokens, Memory& memory)
      : tokens_(tokens), memory_(memory), run_(memory), text_(memory) {}

  Status start(Span<const int32_t> lead, Tokenizer& tokenizer, Message& message) {
    run_.clear();
    reach = agreed;
    if (!run_.append(lead.data, lead.size)) return memory_.report(message);
    return tokenizer.decode(lead, false, text_, message);
  }

  Status extend(Tokenizer& tokenizer, Message& message) {
    if (!run_.push(tokens_[reach++])) return memory_.report(message);
    return tokenizer.decode({run_.data(), run_.size()}, false, text_, message);
  }

  bool can_extend() const { return reach < tokens_.size; }
  size_t taken() const { return reach - agreed; }
  Text text() const { return view_of(text_); }

  // Without an end that the next token may turn into a character.
  size_t settled_size() const {
    Text settled = text();
    while (ends_with(settled, kBrokenCharacter)) settled.size -= sizeof kBrokenCharacter - 1;
    return settled.size;
  }

  size_t agreed = 0;  // The tokens so far that spell what the other's do.
  size_t reach = 0;   // The end of those that are being tried.

 private:
  Span<const int32_t> tokens_;
  Memory& memory_;
  List<int32_t> run_;
  List<char> text_;
};

// Extends whichever has less text, until both have the same. `met` tells whether their reaches are then at that place.
Status find_meeting(Spelling& old, Spelling& fresh, Tokenizer& tokenizer, bool& met, Message& message) {
  met = false;
  size_t fresh_end = 0;
  while (old.taken() + fresh.taken() < kMostTokens) {
    const bool is_tie = old.settled_size() == fresh.settled_size();
    const bool is_old_behind =
        is_tie ? old.taken() <= fresh.taken() && old.can_extend() : old.settled_size() < fresh.settled_size();
    Spelling& behind = is_old_behind ? old : fresh;
    if (!behind.can_extend()) break;
    EL_TRY(behind.extend(tokenizer, message));
    // An answer may have been cut in the middle of a character. The prompt then has U+FFFD there, whose every token
    // leaves the text the same, so the search goes on to the last of them.
    const bool is_settled = old.settled_size() == old.text().size;
    if (old.text() != fresh.text() || (!is_settled && old.can_extend())) continue;
    met = true;
    fresh_end = fresh.reach;
    if (is_settled) break;
  }
  fresh.reach = fresh_end;
  return kOk;
}

}  // namespace

Status respell(Tokenizer& tokenizer, Span<const int32_t> known, List<int32_t>& prompt, Memory& memory,
               Message& message) {
  Spelling old(known, memory), fresh({prompt.data(), prompt.size()}, memory);
  bool has_changed = false;
  while (old.agreed < known.size && fresh.agreed < prompt.size()) {
    if (known[old.agreed] == prompt[fresh.agreed]) {
      ++old.agreed;
      ++fresh.agreed;
      continue;
    }
    const size_t lead_count = min(old.agreed, kLeadTokens);
    const Span<const int32_t> lead{known.data + old.agreed - lead_count, lead_count};
    EL_TRY(old.start(lead, tokenizer, message));
    EL_TRY(fresh.start(lead, tokenizer, message));
    bool met;
    EL_TRY(find_meeting(old, fresh, tokenizer, met, message));
    if (!met) break;
    old.agreed = old.reach;
    fresh.agreed = fresh.reach;
    has_changed = true;
  }
  if (!has_changed) return kOk;

  List<int32_t> respelled(memory);
  if (!respelled.append(known.data, old.agreed) ||
      !respelled.append(prompt.data() + fresh.agreed, prompt.size() - fresh.agreed)) {
    return memory.report(message);
  }
  // Each run was judged with only a few tokens before it, and none after.
  List<char> wanted(memory), found(memory);
  EL_TRY(tokenizer.decode({prompt.data(), prompt.size()}, false, wanted, message));
  EL_TRY(tokenizer.decode({respelled.data(), respelled.size()}, false, found, message));
  if (view_of(wanted) != view_of(found) || !respelled.size()) return kOk;
  prompt.clear();
  return prompt.append(respelled.data(), respelled.size()) ? kOk : memory.report(message);
}

}  // namespace edgeling::tasks
