/* Gives the detector of tiny.py one scene as Android's camera would, and then misuses the interface.
 * It prints each answer or refusal, and last how many of its allocator's blocks are left. */
#include <edgeling_tasks.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kWidth = 21, kHeight = 13, kStride = 32 };

static int blocks, allocations;

static void* allocate(void* unused, size_t bytes) {
  (void)unused;
  ++blocks, ++allocations;
  return aligned_alloc(64, (bytes + 63) / 64 * 64);
}

static void release(void* unused, void* memory) {
  (void)unused;
  --blocks;
  free(memory);
}

static void detect(edgeling_task* task, const edgeling_image* image) {
  const edgeling_detection* found;
  size_t count;
  edgeling_error error;
  if (edgeling_detect(task, image, 0.5f, &found, &count, &error)) printf("%zu: %s\n", count, error.message);
  for (size_t i = 0; i < count; ++i)
    printf("%s %g %g %g %g\n", found[i].label, found[i].x0, found[i].y0, found[i].x1, found[i].y1);
}

int main(int count, char** words) {
  const edgeling_allocator allocator = {allocate, release, NULL};
  const edgeling_options options = {.struct_size = sizeof options, .threads = 1, .allocator = &allocator};
  edgeling_task* task;
  if (count != 2 || edgeling_task_load_file(words[1], &options, &task, NULL)) return 1;

  /* Black, with a red box from (4, 2) to the far corner. V and U lie in turns, and the sides are odd. */
  static unsigned char luma[kHeight][kStride], chroma[(kHeight + 1) / 2][kStride];
  memset(chroma, 128, sizeof chroma);
  for (int y = 2; y < kHeight; ++y) {
    for (int x = 4; x < kWidth; ++x) luma[y][x] = 76, chroma[y / 2][x / 2 * 2] = 255, chroma[y / 2][x / 2 * 2 + 1] = 85;
  }
  edgeling_image image = {.pixels = luma,
                          .width = kWidth,
                          .height = kHeight,
                          .format = EDGELING_PIXELS_I420,
                          .row_stride = kStride,
                          .u = &chroma[0][1],
                          .v = &chroma[0][0],
                          .chroma_row_stride = kStride,
                          .chroma_pixel_stride = 2};
  detect(task, &image);
  const int warm = allocations;
  detect(task, &image);
  printf("%d allocations\n", allocations - warm);
  image.rotation = 90;
  detect(task, &image);

  image.row_stride = kWidth - 1;
  detect(task, &image);
  image.pixels = NULL;
  detect(task, &image);
  detect(task, NULL);
  const edgeling_text text = {.utf8 = "a sentence"};
  const float* embedding;
  size_t size;
  edgeling_error error;
  if (edgeling_embed(task, &text, &embedding, &size, &error) == EDGELING_ERROR_INPUT) puts(error.message);
  edgeling_task_free(task);
  printf("%d blocks\n", blocks);
  return 0;
}
