/* A user's program: floats from standard input, through the model, to standard output. */
#include <stdio.h>

#include "edgeling_firmware.h"

int main(void) {
  edgeling_model* model;
  edgeling_error error;
  edgeling_value input, output = {0};
  for (int again = 0; again < 2; ++again) {
    if (edgeling_firmware_load(&model, &error)) return fputs(error.message, stderr), 1;
  }
  edgeling_firmware_input(model, 0, 0, &input);
  if (!fread(input.data, input.capacity, 1, stdin)) return 1;
  if (edgeling_run(model, 0, &input, 1, &output, 1, &error)) return fputs(error.message, stderr), 1;
  return !fwrite(output.data, sizeof(float) * (size_t)output.sizes[1], 1, stdout);
}
