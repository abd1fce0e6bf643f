// Layer, group and batch normalization.
#include "kernels/portable/folding.h"

namespace edgeling::kernels {
namespace {

template <class T>
struct Moments {
  T mean, inverse_deviation;
};

template <class T>
Moments<T> moments_of(const T* x, int64_t count, double eps) {
  const double size = static_cast<double>(count), mean = count ? sum_of(x, count) / size : 0;
  return {static_cast<T>(mean), static_cast<T>(1 / math::sqrt(squared_distance(x, count, mean) / size + eps))};
}

// Weight and bias may be null, and `y` may be `x`.
template <class T>
Moments<T> layer_norm_row(T* y, const T* x, const T* weight, const T* bias, int64_t count, double eps) {
  const Moments<T> moments = moments_of(x, count, eps);
  for (int64_t i = 0; i < count; ++i) {
    const T normal = (x[i] - moments.mean) * moments.inverse_deviation;
    const T scaled = weight ? normal * weight[i] : normal;
    y[i] = bias ? scaled + bias[i] : scaled;
  }
  return moments;
}

template <class T>
void normalize_plane(T* y, const T* x, int64_t count, Moments<T> moments, const T* weight, const T* bias,
                     int64_t channel) {
  const T scale = moments.inverse_deviation * (weight ? weight[channel] : 1), shift = bias ? bias[channel] : 0;
  for (int64_t i = 0; i < count; ++i) y[i] = (x[i] - moments.mean) * scale + shift;
}

Status require_length(Context& ctx, const Tensor* parameter, int64_t length) {
  EL_REQUIRE(!parameter || parameter->numel() == length, "a parameter has shape {}, but needs {} elements", *parameter,
             length);
  return kOk;
}

// Checks and stages what all the normalizations share, then runs body(x, weight, bias, y).
template <class T, class Body>
Status normalize(Context& ctx, const Tensor& input, const Tensor* weight, const Tensor* bias, int64_t length,
                 Tensor& out, const Body& body) {
  EL_TRY(require_length(ctx, weight, length));
  EL_TRY(require_length(ctx, bias, length));
  EL_TRY(ctx.resize(out, input.shape()));
  const Staged<T> x(ctx, input), w(ctx, weight), b(ctx, bias), y(ctx, out);
  if (!ctx.ready()) return kOk;
  body(x.load(), w.load(), b.load(), y.data());
  y.store();
  return kOk;
}

// The two results that report each row's moments.
template <class T>
struct Statistics {
  Staged<T> means, inverse_deviations;

  Statistics(Context& ctx, Tensor& mean, Tensor& rstd) : means(ctx, mean), inverse_deviations(ctx, rstd) {}
  void set(int64_t row, Moments<T> moments) const {
    means.data()[row] = moments.mean;
    inverse_deviations.data()[row] = moments.inverse_deviation;
  }
  void store() const {
    means.store();
    inverse_deviations.store();
  }
};

Status resize_both(Context& ctx, Tensor& mean, Tensor& rstd, const Shape& shape) {
  EL_TRY(ctx.resize(mean, shape));
  return ctx.resize(rstd, shape);
}

}  // namespace

Status native_layer_norm(Context& ctx, const Tensor& input, IntList normalized_shape, const Tensor* weight,
                         const Tensor* bias, double eps, Tensor& out, Tensor& mean, Tensor& rstd) {
  const int64_t first = input.rank - normalized_shape.size;
  EL_REQUIRE(first >= 0 && Shape(input.sizes + first, input.rank - static_cast<int>(first)) == normalized_shape.shape(),
             "shape {} does not end in {}", input, normalized_shape.shape());
  Shape reduced = input.shape();
  for (int64_t i = first; i < input.rank; ++i) reduced[i] = 1;
  EL_TRY(resize_both(ctx, mean, rstd, reduced));
  const int64_t length = input.numel(first, input.rank);
  return with_float_type(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Statistics<T> statistics(ctx, mean, rstd);
    return normalize<T>(ctx, input, weight, bias, length, out, [&](const T* x, const T* w, const T* b, T* y) {
      ctx.parallel_ranges(reduced.numel(), grain_for(2 * length), [&](int64_t begin, int64_t end, int) {
        for (int64_t row = begin; row < end; ++row) {
          statistics.set(row, layer_norm_row(y + row * length, x + row * length, w, b, length, eps));
        }
      });
      statistics.store();
    });
  });
}

Status native_group_norm(Context& ctx, const Tensor& input, const Tensor* weight, const Tensor* bias, int64_t groups,
                         double eps, Tensor& out, Tensor& mean, Tensor& rstd) {
  EL_REQUIRE(input.rank >= 2 && groups > 0 && input.size(1) % groups == 0, "shape {} does not have {} groups", input,
             groups);
  EL_TRY(resize_both(ctx, mean, rstd, Shape::of(input.size(0), groups)));
  const Lines lines(input, 1);
  const int64_t members = lines.size / groups, length = members * lines.inner;
  return with_float_type(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Statistics<T> statistics(ctx, mean, rstd);
    return normalize<T>(ctx, input, weight, bias, lines.size, out, [&](const T* x, const T* w, const T* b, T* y) {
      ctx.parallel_ranges(lines.outer * groups, grain_for(2 * length), [&](int64_t begin, int64_t end, int) {
        for (int64_t row = begin; row < end; ++row) {
          const Moments<T> moments = moments_of(x + row * length, length, eps);
          statistics.set(row, moments);
          for (int64_t k = 0; k < members && length > 0; ++k) {
            const int64_t start = row * length + k * lines.inner;
            normalize_plane(y + start, x + start, lines.inner, moments, w, b, row % groups * members + k);
          }
        }
      });
      statistics.store();
    });
  });
}

// The last two results are empty outside training.
Status batch_norm(Context& ctx, const Tensor& input, const Tensor* weight, const Tensor* bias,
                  const Tensor& running_mean, const Tensor& running_var, double eps, Tensor& out, Tensor&, Tensor&) {
  EL_REQUIRE(input.rank >= 2, "shape {} has no channels", input);
  const Lines lines(input, 1);
  EL_TRY(require_length(ctx, &running_mean, lines.size));
  EL_TRY(require_length(ctx, &running_var, lines.size));
  return with_float_type(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Staged<T> means(ctx, running_mean), variances(ctx, running_var);
    return normalize<T>(ctx, input, weight, bias, lines.size, out, [&](const T* x, const T* w, const T* b, T* y) {
      if (lines.inner == 0) return;
      const T *mean = means.load(), *variance = variances.load();
      ctx.parallel_ranges(lines.outer * lines.size, grain_for(lines.inner), [&](int64_t begin, int64_t end, int) {
        for (int64_t plane = begin, c = begin % lines.size; plane < end; ++plane, c = c + 1 < lines.size ? c + 1 : 0) {
          const Moments<T> moments{mean[c], 1 / math::sqrt(variance[c] + static_cast<T>(eps))};
          normalize_plane(y + plane * lines.inner, x + plane * lines.inner, lines.inner, moments, w, b, c);
        }
      });
    });
  });
}

Status batch_norm(Context& ctx, const Tensor& input, const Tensor* weight, const Tensor* bias,
                  const Tensor& running_mean, const Tensor& running_var, bool training, double eps, Tensor& out,
                  Tensor& mean, Tensor& rstd) {
  EL_REQUIRE(!training, "running statistics cannot be trained. Export the model in eval mode.");
  return batch_norm(ctx, input, weight, bias, running_mean, running_var, eps, out, mean, rstd);
}

Status batch_norm_no_stats(Context& ctx, const Tensor& input, const Tensor* weight, const Tensor* bias, double eps,
                           Tensor& out, Tensor& mean, Tensor& rstd) {
  EL_REQUIRE(input.rank >= 2, "shape {} has no channels", input);
  const Lines lines(input, 1);
  EL_TRY(resize_both(ctx, mean, rstd, Shape::of(lines.size)));
  return with_float_type(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Statistics<T> statistics(ctx, mean, rstd);
    return normalize<T>(ctx, input, weight, bias, lines.size, out, [&](const T* x, const T* w, const T* b, T* y) {
      const int64_t total = input.numel(), step = lines.size * lines.inner;
      const double count = static_cast<double>(lines.count());
      ctx.parallel_ranges(lines.size, grain_for(2 * lines.count()), [&](int64_t begin, int64_t end, int) {
        for (int64_t c = begin; c < end; ++c) {
          double sum = 0, squares = 0;
          for (int64_t at = c * lines.inner; at < total; at += step) sum += sum_of(x + at, lines.inner);
          for (int64_t at = c * lines.inner; at < total; at += step) {
            squares += squared_distance(x + at, lines.inner, sum / count);
          }
          const Moments<T> moments{static_cast<T>(sum / count), static_cast<T>(1 / math::sqrt(squares / count + eps))};
          statistics.set(c, moments);
          for (int64_t at = c * lines.inner; at < total; at += step) {
            normalize_plane(y + at, x + at, lines.inner, moments, w, b, c);
          }
        }
      });
      statistics.store();
    });
  });
}

}  // namespace edgeling::kernels
