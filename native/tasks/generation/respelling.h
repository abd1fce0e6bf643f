// A model may write "fo" "x" where its tokenizer gives "fox". When such an answer comes back in the next prompt, its
// tokens differ from those in the cache although the text is the same. Respelling puts the cache's tokens back.
#pragma once

#include "tasks/tokenizer/tokenizer.h"

namespace edgeling::tasks {

// Makes the prompt begin with as many of the `known` tokens as spell its text. That text stays as it is.
Status respell(Tokenizer& tokenizer, Span<const int32_t> known, List<int32_t>& prompt, Memory& memory,
               Message& message);

}  // namespace edgeling::tasks
