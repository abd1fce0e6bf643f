// Convolution in which each output channel reads one input channel.
#pragma once

#include "kernels/cpu/layer.h"

namespace edgeling::kernels {

// Integer sums over more taps than this would not be exact.
constexpr int64_t kMostIntegerTaps = 512;

class DepthwiseConvolution {
 public:
  DepthwiseConvolution(Context& ctx, const Layer& layer);
  void run(const Context& ctx, const Layer& layer) const;

 private:
  void run_band(const Layer& layer, int64_t task, int thread) const;

  const Microkernels& microkernels_;
  const float* real_weights_ = nullptr;  // An integer layer's.
  int64_t bands_ = 1;
  uint8_t* padding_;  // One pixel of it.
  ThreadBuffers tables_;
  ThreadBuffers repeated_;  // The band's input with each channel repeated, where outputs outnumber inputs.
};

}  // namespace edgeling::kernels
