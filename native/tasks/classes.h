// From scores to classes: those of a whole input, and those of a text's tokens.
#pragma once

#include "tasks/floats.h"
#include "tasks/record.h"
#include "tasks/tokenizer/tokenizer.h"

namespace edgeling::tasks {

// Both return false if memory was refused.

// The scores are [classes].
bool rank_classes(const Record& record, const Floats& scores, List<edgeling_class>& classes);

// The scores are [tokens or more, classes].
bool group_entities(const Record& record, const Floats& scores, const List<Token>& tokens,
                    List<edgeling_entity>& entities);

}  // namespace edgeling::tasks
