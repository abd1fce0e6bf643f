/* Streams a language model's answer to one question.
 *
 *   cc chat.c -ledgeling -o chat && ./chat lm.pte "Why is the sky blue?"
 */
#include <edgeling_tasks.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "Usage: %s MODEL.pte QUESTION\n", argv[0]);
    return 2;
  }
  const edgeling_message question = {"user", {argv[2], 0}};
  const edgeling_request request = {.struct_size = sizeof request, .messages = &question, .message_count = 1};

  edgeling_task* task = NULL;
  edgeling_generation* answer = NULL;
  edgeling_error error;
  edgeling_status status = edgeling_task_load_file(argv[1], NULL, &task, &error);
  if (status == EDGELING_OK) status = edgeling_generate(task, &request, &answer, &error);
  while (status == EDGELING_OK && !answer->ending) {
    status = edgeling_generation_next(answer, &error);
    fwrite(answer->piece, 1, answer->piece_size, stdout);
    fflush(stdout);
  }

  if (status != EDGELING_OK) {
    fprintf(stderr, "error: %s\n", error.message);
  } else {
    printf("\n");
    if (answer->ending == EDGELING_ENDED_AT_FULL_CONTEXT) fprintf(stderr, "The context is full.\n");
  }
  edgeling_generation_free(answer);
  edgeling_task_free(task);
  return status != EDGELING_OK;
}
