// The UCE of a target c:  −μ_c + log Z − f(X)/2,  with Z = exp(shift)·total and X = spread / total².
// f(X) is X in the paper's Taylor expansion, and log(1 + X) when a log-normal is matched to the sum.
//   mean, variance: [B, E].   target, loss: [B].   moments: [B, 3], a `Moments` for each row.
#pragma once

#include <cmath>
#include <limits>
#include <vector>

#include "ops/arrays.h"

namespace wgpnn {

// The moments of `count` disjoint sets of objects together.
inline Moments merge(const Moments* parts, Index count) {
  Moments whole = {std::numeric_limits<double>::lowest(), 0, 0};
  for (Index i = 0; i < count; ++i) whole.shift = std::max(whole.shift, parts[i].shift);
  for (Index i = 0; i < count; ++i) {
    const double scale = std::exp(parts[i].shift - whole.shift);
    whole.total += parts[i].total * scale;
    whole.spread += parts[i].spread * scale * scale;
  }
  return whole;
}

// The loss of a row with `count` targets whose means add up to `target_means`.
inline double row_loss(const Moments& row, double count, double target_means, bool lognormal) {
  const double x = row.spread / (row.total * row.total);
  return count * row.shift - target_means +
         count * (std::log(row.total) - (lognormal ? std::log1p(x) : x) / 2);
}

// The slopes of `weight` times log Z − f(X)/2.
inline Slopes row_slopes(const Moments& row, double weight, bool lognormal) {
  const double x = row.spread / (row.total * row.total), slope = lognormal ? 1 / (1 + x) : 1;
  return {row.shift, weight * (1 + slope * x) / row.total, weight * slope / (row.total * row.total)};
}

template <class T>
void uce_forward(const Runtime& runtime, bool lognormal, Array<const T, 2> mean, Array<const T, 2> variance,
                 Array<const Index, 1> target, Array<T, 1> loss, Array<double, 2> moments) {
  const Grid grid{mean.shape[0], mean.shape[1]};
  expect_shape({grid.rows, grid.objects}, variance);
  expect_shape({grid.rows}, target, loss);
  expect_shape({grid.rows, 3}, moments);
  std::vector<Moments> parts(grid.tasks());
  grid.run(runtime, [&](const Span& span) {
    const Index at = span.row * grid.objects + span.first;
    parts[span.task] = runtime.kernels<T>().moments(mean.data + at, variance.data + at, span.size);
  });
  runtime.run(grid.rows, [&](Index row) {
    const Moments whole = merge(parts.data() + row * grid.spans_in_row(), grid.spans_in_row());
    loss[row] = row_loss(whole, 1, mean[row * grid.objects + target[row]], lognormal);
    std::copy_n(std::array{whole.shift, whole.total, whole.spread}.data(), 3, moments.data + 3 * row);
  });
}

template <class T>
void uce_backward(const Runtime& runtime, bool lognormal, Array<const T, 2> mean, Array<const T, 2> variance,
                  Array<const Index, 1> target, Array<const double, 2> moments, Array<const T, 1> d_loss,
                  Array<T, 2> d_mean, Array<T, 2> d_variance) {
  const Grid grid{mean.shape[0], mean.shape[1]};
  expect_shape({grid.rows, grid.objects}, variance, d_mean, d_variance);
  expect_shape({grid.rows}, target, d_loss);
  expect_shape({grid.rows, 3}, moments);
  grid.run(runtime, [&](const Span& span) {
    const Index row = span.row, at = row * grid.objects + span.first;
    const Moments whole = {moments[3 * row], moments[3 * row + 1], moments[3 * row + 2]};
    runtime.kernels<T>().uce_backward(mean.data + at, variance.data + at, span.size,
                                      row_slopes(whole, d_loss[row], lognormal), d_mean.data + at,
                                      d_variance.data + at);
    if (span.holds(target[row])) d_mean[row * grid.objects + target[row]] -= d_loss[row];
  });
}

}  // namespace wgpnn
