// Plain loops that the compiler turns into vector code. On x86 the baseline's is slow at taking pixels apart, so there
// they are compiled a second time, for AVX2.
#pragma once

#include "core/platform.h"

namespace edgeling::tasks {

class WideVectors {
 public:
#ifdef __x86_64__
  // Follows the kernels' choice, and so EDGELING_MAX_ISA.
  WideVectors() {
    const Microkernels* microkernels;
    const char* name = "";
    Message ignored(nullptr);
    platform::select_microkernels(microkernels, name, ignored);
    has_avx2_ = Text(name).starts_with("avx");
  }

  // `work` is a lambda with the loops in its own body, since compilers differ in how deep they flatten calls.
  template <class Work>
  void run(Work work) const {
    has_avx2_ ? with_avx2(work) : work();
  }

 private:
  template <class Work>
  __attribute__((target("avx2"), flatten)) static void with_avx2(Work work) {
    work();
  }

  bool has_avx2_;
#else
  template <class Work>
  void run(Work work) const {
    work();
  }
#endif
};

}  // namespace edgeling::tasks
