#include "tasks/generation/chat_form.h"

#include "tasks/generation/texts.h"

namespace edgeling::tasks {
namespace {

namespace form_field {
enum { kGaps, kTakesSystem, kTakesBlank, kPastThinking, kReserved };
}
namespace gap_field {
enum { kText, kTrimsBefore, kTrimsAfter };
}

constexpr char kLayItOut[] = "lay the conversation out yourself, as Python does, and give it as text";

bool has_role(const edgeling_message& message, Text role) { return message.role && Text(message.role) == role; }

}  // namespace

bool ChatForm::read(flat::Table table) {
  using namespace form_field;
  using namespace gap_field;
  if (!table) return true;
  const flat::Tables gaps = table.tables(kGaps);
  if (gaps.size != kPlaceCount) return false;
  for (size_t i = 0; i < gaps.size; ++i) {
    const flat::Table gap = gaps[i];
    gaps_[i] = {gap.text(kText), gap.scalar<uint8_t>(kTrimsBefore) != 0, gap.scalar<uint8_t>(kTrimsAfter) != 0};
  }
  takes_system_ = table.scalar<uint8_t>(kTakesSystem);
  takes_blank_ = table.scalar<uint8_t>(kTakesBlank);
  past_thinking_ = table.scalar<PastThinking>(kPastThinking);
  reserved_ = table.text(kReserved);
  exists_ = true;
  return past_thinking_ <= PastThinking::kDroppedWithNewlines &&
         (!reserved_.size || !reserved_.data[reserved_.size - 1]);
}

Status ChatForm::render(Span<const edgeling_message> messages, List<char>& text, Memory& memory,
                        Message& message) const {
  const bool has_system = messages.size && has_role(messages[0], "system");
  EL_TRY(check_roles(messages, has_system, message));
  const auto write = [&](Text part) { return text.append(part.data, part.size); };
  text.clear();
  const Gap* before = &gaps_[has_system ? kBeforeSystem : kBeforeFirstUser];
  for (size_t i = 0; i < messages.size; ++i) {
    const bool is_answer = has_role(messages[i], "assistant");
    Place next = is_answer ? kAfterAssistant : kAfterUser;
    if (has_system && i == 0) next = kAfterSystem;
    if (i + 1 == messages.size) next = kBeforeAnswer;

    Text content = view_of(messages[i].content);
    if (is_answer) content = without_thinking(content);
    EL_TRY(check_content(content, i, message));
    if (before->trims_after) content = trim_start(content);
    if (gaps_[next].trims_before) content = trim_end(content);
    if (!write(before->text) || !write(content)) return memory.report(message);
    before = &gaps_[next];
  }
  return write(before->text) ? kOk : memory.report(message);
}

Status ChatForm::check_roles(Span<const edgeling_message> messages, bool has_system, Message& message) const {
  if (has_system && !takes_system_) {
    return message.set(EDGELING_ERROR_INPUT,
                       "the file's compiled chat template takes no system message. Put its text in the user's first.");
  }
  const size_t first_user = has_system ? 1 : 0;
  for (size_t i = first_user; i < messages.size; ++i) {
    const char* expected = (i - first_user) % 2 ? "assistant" : "user";
    if (has_role(messages[i], expected)) continue;
    return message.set(EDGELING_ERROR_INPUT,
                       "the role of message {} must be '{}': after an optional system message, the user and the "
                       "assistant take turns. Change it, or {}.",
                       i + 1, expected, kLayItOut);
  }
  if ((messages.size - first_user) % 2) return kOk;
  return message.set(EDGELING_ERROR_INPUT, "the last message must be the user's. Add one.");
}

Status ChatForm::check_content(Text content, size_t index, Message& message) const {
  if (find_invalid_utf8(content) != kNowhere) {
    return message.set(EDGELING_ERROR_INPUT, "message {} is not valid UTF-8. Convert it to UTF-8.", index + 1);
  }
  if (!takes_blank_ && !trim_start(content).size) {
    return message.set(EDGELING_ERROR_INPUT,
                       "message {} is blank, which the file's compiled chat template does not take. Give it some text.",
                       index + 1);
  }
  for (size_t at = 0; at < reserved_.size;) {
    const Text reserved(reserved_.data + at);
    at += reserved.size + 1;
    if (find_first(content, reserved) == kNowhere) continue;
    return message.set(EDGELING_ERROR_INPUT,
                       "message {} holds '{}', which means something to the chat template that its compiled form "
                       "lacks. Remove it, or {}.",
                       index + 1, reserved, kLayItOut);
  }
  return kOk;
}

Text ChatForm::without_thinking(Text answer) const {
  if (past_thinking_ == PastThinking::kKept) return answer;
  Text rest = after_last(answer, "</think>");
  const bool drops_newlines = past_thinking_ == PastThinking::kDroppedWithNewlines && rest.size < answer.size;
  while (drops_newlines && rest.starts_with("\n")) rest = text_from(rest, 1);
  return rest;
}

}  // namespace edgeling::tasks
