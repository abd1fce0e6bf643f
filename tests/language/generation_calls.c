/* Uses the generating functions as an app would, rightly and wrongly, and prints a line for each outcome. */
#include <edgeling_tasks.h>
#include <stdio.h>
#include <stdlib.h>

static long live_blocks;

static void* allocate(void* user_data, size_t bytes) {
  (void)user_data;
  ++live_blocks;
  return aligned_alloc(64, (bytes + 63) / 64 * 64);
}

static void release(void* user_data, void* memory) {
  (void)user_data;
  --live_blocks;
  free(memory);
}

static void ask(edgeling_task* task, const char* name, edgeling_request request) {
  edgeling_generation* answer;
  edgeling_error error;
  if (!request.struct_size) request.struct_size = sizeof request;
  edgeling_status status = edgeling_generate(task, &request, &answer, &error);
  while (status == EDGELING_OK && !answer->ending) status = edgeling_generation_next(answer, &error);
  if (status == EDGELING_OK) {
    printf("%s: %d [%s] of", name, (int)answer->ending, answer->text);
    for (size_t i = 0; i < answer->prompt_token_count; ++i) printf(" %d", (int)answer->prompt_tokens[i]);
    printf("\n");
  } else {
    printf("%s: %s\n", name, error.message);
  }
  edgeling_generation_free(answer);
}

int main(int argc, char** argv) {
  const edgeling_allocator allocator = {allocate, release, NULL};
  const edgeling_options options = {.struct_size = sizeof options, .threads = 1, .allocator = &allocator};
  edgeling_task* task;
  edgeling_error error;
  if (argc != 2 || edgeling_task_load_file(argv[1], &options, &task, &error) != EDGELING_OK) return 1;
  const edgeling_language_info* info = edgeling_language_of(task);
  printf("takes: %d %d %d\n", edgeling_task_kind_of(task) == EDGELING_TASK_GENERATION, (int)info->takes_text,
         (int)info->takes_messages);

  const int32_t ids[] = {5, 6, -1};
  const edgeling_string stop = {"X", 0};
  const edgeling_sampling unsized = {0}, negative = {.struct_size = sizeof negative, .temperature = -1};
  const edgeling_message chat[] = {
      {"system", {"S", 0}}, {"user", {"Q", 0}}, {"assistant", {"<think>t</think>\nA", 0}}, {"user", {"R", 0}}};
  const edgeling_message reserved = {"user", {"<result>", 0}}, broken = {"user", {"\xff", 0}};
  ask(task, "ids", (edgeling_request){.tokens = ids, .token_count = 2, .max_tokens = 2});
  ask(task, "text", (edgeling_request){.text = {"Hi", 0}, .stop_texts = &stop, .stop_text_count = 1});
  ask(task, "chat", (edgeling_request){.messages = chat, .message_count = 4, .thinking = EDGELING_THINKING_OFF});
  ask(task, "no prompt", (edgeling_request){0});
  ask(task, "small", (edgeling_request){.struct_size = 8});
  ask(task, "bad id", (edgeling_request){.tokens = ids, .token_count = 3});
  ask(task, "unsized", (edgeling_request){.tokens = ids, .token_count = 2, .sampling = &unsized});
  ask(task, "negative", (edgeling_request){.tokens = ids, .token_count = 2, .sampling = &negative});
  ask(task, "last role", (edgeling_request){.messages = chat, .message_count = 3});
  ask(task, "first role", (edgeling_request){.messages = chat + 2, .message_count = 2});
  ask(task, "reserved", (edgeling_request){.messages = &reserved, .message_count = 1});
  ask(task, "broken", (edgeling_request){.messages = &broken, .message_count = 1});

  const float* embedding;
  size_t size;
  edgeling_embed(task, &(edgeling_text){.utf8 = "Hi"}, &embedding, &size, &error);
  printf("embed: %s\n", error.message);

  const long before = live_blocks;
  for (int i = 0; i < 3; ++i) ask(task, "again", (edgeling_request){.tokens = ids, .token_count = 2, .max_tokens = 2});
  printf("growth: %ld\n", live_blocks - before);

  /* This one is left for the task to free. */
  edgeling_generation* answer;
  edgeling_generate(task, &(edgeling_request){.struct_size = sizeof(edgeling_request), .tokens = ids, .token_count = 2},
                    &answer, NULL);
  edgeling_generation_next(answer, NULL);
  edgeling_generation_cancel(answer);
  const edgeling_status status = edgeling_generation_next(answer, NULL);
  printf("cancel: %d %d %zu\n", (int)status, answer->ending == EDGELING_ENDED_BY_CANCEL, answer->token_count);
  edgeling_task_free(task);
  printf("left: %ld\n", live_blocks);
  return 0;
}
