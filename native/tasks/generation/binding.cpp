// For src/edgeling/tasks/generation_structs.py: a language model over a model that Python has loaded, and the parts
// that export compares with their originals. No header has these, and no promise covers them.
#include "core/platform.h"
#include "tasks/generation/generation.h"

using namespace edgeling;
using namespace edgeling::tasks;

constexpr uint64_t kMemoryLimit = uint64_t{1} << 30;  // For export's comparisons.

extern "C" {

EDGELING_API Status edgeling_private_language_open(edgeling_model* model, const edgeling_options* options,
                                                   LanguageModel** language, edgeling_error* error) {
  Message message(error);
  Status status;
  *language = LanguageModel::open(model, options, status, message);
  return status;
}

EDGELING_API void edgeling_private_language_close(LanguageModel* language) { language->close(); }

EDGELING_API const edgeling_language_info* edgeling_private_language_info(const LanguageModel* language) {
  return &language->info;
}

EDGELING_API Status edgeling_private_generate(LanguageModel* language, const edgeling_request* request,
                                              edgeling_generation** generation, edgeling_error* error) {
  Message message(error);
  return Generation::open(*language, *request, *generation, message);
}

// Gives 1 if the form lays the messages out as the expected text, 0 if as another, and -1 if it refuses them.
EDGELING_API int32_t edgeling_private_compare_chat(const uint8_t* table, size_t table_size,
                                                   const edgeling_message* messages, size_t count, const char* expected,
                                                   size_t expected_size) {
  flat::Buffer buffer{{table, table_size}};
  Memory memory(*platform::default_allocator(), kMemoryLimit);
  List<char> text(memory);
  Message unheard(nullptr);
  ChatForm form;
  if (!form.read(flat::Table::root(buffer)) || form.render({messages, count}, text, memory, unheard) != kOk) return -1;
  return view_of(text) == Text(expected, expected_size);
}

// Gives the number of the image's tiles, or 0 after a failure, and copies as many as there is room for.
EDGELING_API size_t edgeling_private_cut_tiles(const uint8_t* table, size_t table_size, const edgeling_image* image,
                                               uint8_t* pixels, size_t room) {
  flat::Buffer buffer{{table, table_size}};
  Memory memory(*platform::default_allocator(), kMemoryLimit);
  Message unheard(nullptr);
  VisionRecord vision;
  ImageTiles tiles(memory);
  if (!vision.read(flat::Table::root(buffer)) || tiles.cut(vision, *image, unheard) != kOk) return 0;
  if (room) memcpy(pixels, tiles[0].data, min(room, tiles.count()) * tiles[0].size);
  return tiles.count();
}

}  // extern "C"
