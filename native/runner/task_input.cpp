#include "runner/task_input.h"

#include "core/tensor.h"
#include "runner/input_list.h"
#include "runner/options.h"

namespace edgeling::runner {
namespace {

// Opens the file of a word such as x.raw:[2,3], and gives the shape. A last dimension of 1 may be left out.
Shape open_shaped(char* word, int rank, size_t element_size, const char* example, MappedFile& file) {
  edgeling_value tensor{};
  take_shape(word, tensor);
  Shape shape(tensor.sizes, static_cast<int>(tensor.rank));
  if (shape.rank == rank - 1) shape.push(1);
  file.open(word, Blame::kInput);
  bool fits = shape.rank == rank &&
              product(shape.numel(), static_cast<int64_t>(element_size)) == static_cast<int64_t>(file.size);
  for (int i = 0; i < shape.rank; ++i) fits = fits && shape[i] <= INT32_MAX;
  if (!fits)
    refuse(Blame::kInput, "%s has %zu bytes, which do not fit its shape. Give %s, with no header.", word, file.size,
           example);
  return shape;
}

void read_utf8(const char* path, MappedFile& file, const char*& utf8, size_t& size) {
  file.open(path, Blame::kInput);
  size = file.size;
  utf8 = size ? reinterpret_cast<const char*>(file.data) : "";
}

}  // namespace

TaskInput::TaskInput(const TaskOptions& options)
    : threshold(static_cast<float>(real_number("--threshold", options.threshold))),
      speech{sizeof speech, options.language, options.translate} {
  if (options.input_count() != 1)
    refuse(Blame::kInput, "a task takes one of --image, --text, --text-file and --audio.");
  if (options.image) {
    image_ = read_image(options.image, file_);
    image = &image_;
  } else if (options.audio) {
    read_audio(options.audio, options.rate);
  } else {
    read_text(options);
  }
}

edgeling_image read_image(char* word, MappedFile& file) {
  const Shape shape = open_shaped(word, 3, 1, "bytes of RGB as photo.raw:[480,640,3]", file);
  if (shape[2] != 1 && shape[2] != 3 && shape[2] != 4) {
    refuse(Blame::kInput, "%s has %lld channels. Give 1, 3 or 4, after its height and width.", word,
           static_cast<long long>(shape[2]));
  }
  edgeling_image image{};
  image.pixels = file.data;
  image.height = static_cast<int32_t>(shape[0]);
  image.width = static_cast<int32_t>(shape[1]);
  image.format = shape[2] == 1 ? EDGELING_PIXELS_GREY : shape[2] == 3 ? EDGELING_PIXELS_RGB : EDGELING_PIXELS_RGBA;
  return image;
}

void TaskInput::read_audio(char* word, const char* rate) {
  if (!rate) refuse(Blame::kInput, "--audio needs its rate. Add it, as --rate 16000.");
  const Shape shape = open_shaped(word, 2, sizeof(float), "float32 frames and channels as sound.raw:[48000,2]", file_);
  audio_.samples = file_.data;
  audio_.frames = static_cast<size_t>(shape[0]);
  audio_.channels = static_cast<int32_t>(shape[1]);
  audio_.rate = static_cast<int32_t>(whole_number("--rate", rate, INT32_MAX));
  audio_.dtype = EDGELING_FLOAT32;
  audio = &audio_;
}

void TaskInput::read_text(const TaskOptions& options) {
  text_.utf8 = options.text;
  if (options.text_file) read_utf8(options.text_file, file_, text_.utf8, text_.size);
  if (options.pair_file) read_utf8(options.pair_file, pair_file_, text_.pair, text_.pair_size);
  text_.truncate = options.truncate;
  text = &text_;
}

}  // namespace edgeling::runner
