/* Prints what is said in a sound, with times. The sound is raw float32 samples, 16,000 a second.
 *
 *   transcribe whisper.pte sound.raw [LANGUAGE]
 */
#include <edgeling_tasks.h>
#include <stdio.h>

static float samples[16000 * 600]; /* Ten minutes. */

int main(int count, char** words) {
  if (count != 3 && count != 4) return fprintf(stderr, "usage: transcribe MODEL.pte SOUND.raw [LANGUAGE]\n"), 2;
  FILE* file = fopen(words[2], "rb");
  if (!file) return perror(words[2]), 1;
  const size_t frames = fread(samples, sizeof *samples, sizeof samples / sizeof *samples, file);
  if (fgetc(file) != EOF) return fprintf(stderr, "this example takes at most ten minutes of sound.\n"), 1;
  fclose(file);
  const edgeling_audio audio = {.samples = samples, .frames = frames, .rate = 16000, .dtype = EDGELING_FLOAT32};
  const edgeling_speech_options options = {.struct_size = sizeof options, .language = count == 4 ? words[3] : NULL};

  edgeling_task* task;
  edgeling_error error;
  const edgeling_transcript* said;
  if (edgeling_task_load_file(words[1], NULL, &task, &error) ||
      edgeling_transcribe_with(task, &audio, &options, &said, &error)) {
    return fprintf(stderr, "%s\n", error.message), 1;
  }
  printf("language: %s\n", said->language);
  for (size_t i = 0; i < said->segment_count; ++i) {
    printf("%.2f %.2f %s\n", said->segments[i].start, said->segments[i].end, said->segments[i].text);
  }
  edgeling_task_free(task);
  return 0;
}
