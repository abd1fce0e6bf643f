// An output against its expected value, by the rule of src/edgeling/devtools/compare.py.
#pragma once

#include "runner/bundle.h"

namespace edgeling::runner {

struct Agreement {
  double sqnr;  // Decibels, from -200 for no likeness to 200 for equality.
  double max_error;
  bool passed;
};

Agreement compare(const edgeling_value& expected, const edgeling_value& actual, const Tolerance& tolerance);

}  // namespace edgeling::runner
