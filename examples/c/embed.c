/* Prints the embedding of a sentence.
 *
 *   embed minilm.pte "a sentence"
 */
#include <edgeling_tasks.h>
#include <stdio.h>

int main(int count, char** words) {
  if (count != 3) return fprintf(stderr, "usage: embed MODEL.pte TEXT\n"), 2;
  const edgeling_text text = {.utf8 = words[2]};

  edgeling_task* task;
  edgeling_error error;
  const float* embedding;
  size_t size;
  if (edgeling_task_load_file(words[1], NULL, &task, &error) ||
      edgeling_embed(task, &text, &embedding, &size, &error)) {
    return fprintf(stderr, "%s\n", error.message), 1;
  }
  for (size_t i = 0; i < size; ++i) printf("%.6f\n", embedding[i]);
  edgeling_task_free(task);
  return 0;
}
