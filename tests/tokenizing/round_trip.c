/* round_trip TABLES TEXT prints the text's ids, their text, and the error for tables that are missing. */
#include <edgeling_tasks.h>
#include <stdio.h>
#include <string.h>

static uint64_t tables[1 << 14];

int main(int argc, char** argv) {
  FILE* file = argc == 3 ? fopen(argv[1], "rb") : NULL;
  if (!file) return 2;
  size_t size = fread(tables, 1, sizeof tables, file);
  fclose(file);

  edgeling_tokenizer* tokenizer;
  edgeling_error error;
  const int32_t* ids;
  const char* text;
  size_t count;
  if (edgeling_tokenizer_load(tables, size, &tokenizer, &error) ||
      edgeling_encode(tokenizer, argv[2], strlen(argv[2]), 1, &ids, &count, &error)) {
    return 1;
  }
  for (size_t i = 0; i < count; ++i) printf("%d ", (int)ids[i]);
  if (edgeling_decode(tokenizer, ids, count, 1, &text, &size, &error) || size != strlen(text)) return 1;
  printf("\n%s\n", text);
  edgeling_tokenizer_free(tokenizer);

  if (edgeling_tokenizer_load(NULL, 0, &tokenizer, &error) != EDGELING_ERROR_INPUT || tokenizer) return 1;
  puts(error.message);
  return 0;
}
