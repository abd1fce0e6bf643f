// A sound as Whisper hears it: the logarithm of its power in each mel band, as transformers' feature extractor has it.
#pragma once

#include "core/message.h"
#include "tasks/resample.h"
#include "tasks/speech/frame_spectra.h"
#include "tasks/speech/speech_record.h"

namespace edgeling::tasks {

class MelSpectrogram {
 public:
  explicit MelSpectrogram(Memory& memory)
      : memory_(memory), resample_(memory), spectra_(memory), bins_(memory), samples_(memory), levels_(memory) {}

  // All of it at once, since its loudest level sets the floor for the rest. Silence fills a short sound up to a window.
  Status compute(const MelSteps& steps, const edgeling_audio& audio, Message& message);

  int64_t frames() const { return frames_; }
  // Writes [bands][window_frames]. Past the last frame it writes zeros, which are not the level of silence.
  void copy_window(int64_t first_frame, float* to) const;

 private:
  struct BinRange {
    int32_t first, end;
  };

  bool find_bins();
  Status read_block(int64_t first_frame, Message& message);
  void add_frames(int64_t first_frame, const float* samples);

  Memory& memory_;
  Resample resample_;
  FrameSpectra spectra_;
  MelSteps steps_{};
  List<BinRange> bins_;  // For each band, where its filter is not zero.
  List<float> samples_;  // Those of one block of frames.
  List<float> levels_;   // [bands][frames]
  int64_t padded_length_ = 0, frames_ = 0;
  float loudest_ = 0;
};

}  // namespace edgeling::tasks
