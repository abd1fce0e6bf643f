// Weights that resizing and grid sampling share.
#pragma once

namespace edgeling::kernels {

// Keys' cubic convolution kernel at a distance of 0 or more. PyTorch takes a = -0.75, or -0.5 when it antialiases.
template <class T>
T cubic_weight(T distance, T a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a : 0;
}

// Of the four neighbours of a point that lies `fraction` past the second.
template <class T>
void cubic_weights(T fraction, T* weights) {
  const T distances[] = {fraction + 1, fraction, 1 - fraction, 2 - fraction};
  for (int i = 0; i < 4; ++i) weights[i] = cubic_weight(distances[i], T(-0.75));
}

}  // namespace edgeling::kernels
