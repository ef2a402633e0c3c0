// The UCE over a dense mean with sparse corrections, for one tile of rows. A row is one task, so both of
// its passes run while it is in the cache.
//   buffer: [B, E], the dense mean on entry and its gradient on return.   base_variance: [B].
//   Both offsets: [B + 1], into the whole batch's candidates, shift and variance [C], and into its targets.
#pragma once

#include <numeric>

#include "ops/uce.h"

namespace wgpnn {

// The objects of a row that are not candidates. They share a variance, so each needs only one exponential.
template <class T>
class SharedVariance {
 public:
  SharedVariance(const Kernels<T>& kernels, T* means, Index objects, double variance)
      : kernels_(kernels),
        values_(means),
        grid_{1, objects},
        lift_(std::exp(variance / 2)),
        excess_(std::expm1(variance)) {}

  // Turns the means into terms, and appends the moments of each span.
  void add_moments(std::vector<Moments>& parts) {
    for (Index i = 0; i < grid_.tasks(); ++i) {
      const Span span = grid_.span(i);
      const Moments sums = kernels_.exponentiate(values_ + span.first, span.size);
      spans_.push_back(sums);
      parts.push_back({sums.shift, lift_ * sums.total, excess_ * lift_ * lift_ * sums.spread});
    }
  }

  // Turns the terms into the gradient of the means, and returns the gradient of the variance.
  double backward(const Slopes& slopes) {
    double d_variance = 0;
    for (Index i = 0; i < grid_.tasks(); ++i) {
      const Span span = grid_.span(i);
      const double scale = lift_ * std::exp(spans_[i].shift - slopes.shift);
      const double linear = slopes.linear * scale, quadratic = slopes.quadratic * scale * scale;
      kernels_.terms_to_gradient(values_ + span.first, span.size, linear, quadratic * excess_);
      d_variance += (linear * spans_[i].total - quadratic * (2 * excess_ + 1) * spans_[i].spread) / 2;
    }
    return d_variance;
  }

 private:
  const Kernels<T>& kernels_;
  T* values_;
  Grid grid_;
  double lift_, excess_;  // exp(σ²/2) and exp(σ²) − 1
  std::vector<Moments> spans_;
};

// Returns the loss, and writes the gradients of these rows and of their candidates.
template <class T>
double sparse_uce(const Runtime& runtime, bool lognormal, Array<T, 2> buffer, Array<const T, 1> base_variance,
                  Array<const Index, 1> candidate_offsets, Array<const Index, 1> candidates,
                  Array<const T, 1> shift, Array<const T, 1> variance, Array<const Index, 1> target_offsets,
                  Array<const Index, 1> targets, Array<T, 1> d_base_variance, Array<T, 1> d_shift,
                  Array<T, 1> d_variance) {
  const Index rows = buffer.shape[0], objects = buffer.shape[1];
  expect_shape({rows}, base_variance, d_base_variance);
  expect_shape({rows + 1}, candidate_offsets, target_offsets);
  expect_shape({candidates.shape[0]}, shift, variance, d_shift, d_variance);
  const Kernels<T>& kernels = runtime.kernels<T>();
  std::vector<double> losses(rows);
  runtime.run(rows, [&](Index row) {
    T* const values = buffer.data + row * objects;
    const Index start = candidate_offsets[row], stop = candidate_offsets[row + 1];
    const Index first_target = target_offsets[row], last_target = target_offsets[row + 1];

    // The candidates leave the dense row, and their means wait in `d_shift`.
    for (Index i = start; i < stop; ++i) d_shift[i] = values[candidates[i]] += shift[i];
    double target_means = 0;
    for (Index i = first_target; i < last_target; ++i) target_means += values[targets[i]];
    for (Index i = start; i < stop; ++i) values[candidates[i]] = -std::numeric_limits<T>::infinity();

    std::vector<Moments> parts;
    for (Index i = start; i < stop; i += kSpan) {
      parts.push_back(kernels.moments(d_shift.data + i, variance.data + i, std::min(kSpan, stop - i)));
    }
    SharedVariance<T> others(kernels, values, objects, base_variance[row]);
    others.add_moments(parts);
    const Moments whole = merge(parts.data(), parts.size());
    losses[row] = row_loss(whole, last_target - first_target, target_means, lognormal);

    const Slopes slopes = row_slopes(whole, last_target - first_target, lognormal);
    d_base_variance[row] = others.backward(slopes);
    kernels.uce_backward(d_shift.data + start, variance.data + start, stop - start, slopes,
                         d_shift.data + start, d_variance.data + start);
    for (Index i = start; i < stop; ++i) values[candidates[i]] = d_shift[i];
    for (Index i = first_target; i < last_target; ++i) values[targets[i]] -= 1;
    for (Index i = start; i < stop; ++i) d_shift[i] = values[candidates[i]];
  });
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

}  // namespace wgpnn
