/* Prints the objects in a frame of raw RGB bytes.
 *
 *   detect detr.pte frame.rgb 640 480
 */
#include <edgeling_tasks.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char** words) {
  if (count != 5) return fprintf(stderr, "usage: detect MODEL.pte FRAME.rgb WIDTH HEIGHT\n"), 2;
  edgeling_image frame = {.width = atoi(words[3]), .height = atoi(words[4]), .format = EDGELING_PIXELS_RGB};
  const size_t bytes = (size_t)frame.width * (size_t)frame.height * 3;
  void* pixels = malloc(bytes);
  FILE* file = fopen(words[2], "rb");
  if (!pixels || !file || fread(pixels, 1, bytes, file) != bytes) return fprintf(stderr, "cannot read the frame\n"), 1;
  fclose(file);
  frame.pixels = pixels;

  edgeling_task* task;
  edgeling_error error;
  const edgeling_detection* found;
  size_t found_count;
  if (edgeling_task_load_file(words[1], NULL, &task, &error) ||
      edgeling_detect(task, &frame, 0.5f, &found, &found_count, &error)) {
    return fprintf(stderr, "%s\n", error.message), 1;
  }
  for (size_t i = 0; i < found_count; ++i) {
    printf("%s %.3f at %.0f %.0f %.0f %.0f\n", found[i].label, found[i].score, found[i].x0, found[i].y0, found[i].x1,
           found[i].y1);
  }
  edgeling_task_free(task);
  free(pixels);
  return 0;
}
