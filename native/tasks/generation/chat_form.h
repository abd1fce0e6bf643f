// A chat template as export has compiled it: the text before, between and after the messages.
// src/edgeling/format/language.py describes the fields.
#pragma once

#include "core/flatbuffer.h"
#include "edgeling_tasks.h"
#include "tasks/list.h"

namespace edgeling::tasks {

class ChatForm {
 public:
  // Whether it is valid. An absent table gives a form that does not exist.
  bool read(flat::Table table);
  bool exists() const { return exists_; }

  // The text ends where the assistant's answer begins.
  Status render(Span<const edgeling_message> messages, List<char>& text, Memory& memory, Message& message) const;

 private:
  enum Place { kBeforeSystem, kAfterSystem, kBeforeFirstUser, kAfterUser, kAfterAssistant, kBeforeAnswer, kPlaceCount };
  enum class PastThinking : uint8_t { kKept, kDropped, kDroppedWithNewlines };

  struct Gap {
    Text text;
    bool trims_before, trims_after;  // Whether the message on that side loses its white space there.
  };

  Status check_roles(Span<const edgeling_message> messages, bool has_system, Message& message) const;
  Status check_content(Text content, size_t index, Message& message) const;
  Text without_thinking(Text answer) const;

  bool exists_ = false;
  Gap gaps_[kPlaceCount] = {};
  bool takes_system_ = false, takes_blank_ = false;
  PastThinking past_thinking_ = PastThinking::kKept;
  Text reserved_;  // Texts that the template looks for, each with a zero byte after it.
};

}  // namespace edgeling::tasks
