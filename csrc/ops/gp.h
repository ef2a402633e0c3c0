// The weighted GP over a batch.
//   tau, y, w: [B, N, E].   query: [B, Q].   mean, variance: [B, Q, E].   Gradients have their value's shape.
#pragma once

#include <numeric>
#include <utility>
#include <vector>

#include "ops/arrays.h"

namespace wgpnn {

template <class T>
Points<T> points_of(const Array<T, 3>& tau, const Array<T, 3>& y, const Array<T, 3>& w, const Span& span) {
  const Index objects = tau.shape[2], at = span.row * tau.shape[1] * objects + span.first;
  return {tau.data + at, y.data + at, w.data + at, objects};
}

template <class T>
Posterior<T> posterior_of(const Array<T, 3>& mean, const Array<T, 3>& variance, const Span& span) {
  const Index objects = mean.shape[2], at = span.row * mean.shape[1] * objects + span.first;
  return {mean.data + at, variance.data + at, objects};
}

template <class T>
Question<T> question_of(const Array<const T, 2>& query, double gamma, double noise, const Span& span) {
  return {T(gamma), T(noise), query.data + span.row * query.shape[1], query.shape[1]};
}

inline Sums sum_in_order(const std::vector<Sums>& parts) {
  return std::accumulate(parts.begin(), parts.end(), Sums{}, [](const Sums& a, const Sums& b) {
    return Sums{a.gamma + b.gamma, a.noise + b.noise, a.penalty + b.penalty};
  });
}

template <class T>
void gp_forward(const Runtime& runtime, double gamma, double noise, Array<const T, 3> tau,
                Array<const T, 3> y, Array<const T, 3> w, Array<const T, 2> query, Array<T, 3> mean,
                Array<T, 3> variance) {
  const auto [rows, points, objects] = tau.shape;
  expect_shape({rows, points, objects}, y, w);
  expect_shape({rows, query.shape[1]}, query);
  expect_shape({rows, query.shape[1], objects}, mean, variance);
  const auto kernel = point_kernels<T>(runtime, points).posterior;
  Grid{rows, objects}.run(runtime, [&](const Span& span) {
    kernel(points_of(tau, y, w, span), question_of(query, gamma, noise, span), span.size,
           posterior_of(mean, variance, span));
  });
}

// Returns the gradients of gamma and the noise.
template <class T>
std::pair<double, double> gp_backward(const Runtime& runtime, double gamma, double noise,
                                      Array<const T, 3> tau, Array<const T, 3> y, Array<const T, 3> w,
                                      Array<const T, 2> query, Array<const T, 3> d_mean,
                                      Array<const T, 3> d_variance, Array<T, 3> d_tau, Array<T, 3> d_y,
                                      Array<T, 3> d_w, Array<T, 2> d_query) {
  const auto [rows, points, objects] = tau.shape;
  const Index times = query.shape[1];
  expect_shape({rows, points, objects}, y, w, d_tau, d_y, d_w);
  expect_shape({rows, times}, query, d_query);
  expect_shape({rows, times, objects}, d_mean, d_variance);
  const auto kernel = point_kernels<T>(runtime, points).posterior_backward;
  const Grid grid{rows, objects};
  std::vector<Sums> sums(grid.tasks());
  std::vector<double> d_times(grid.tasks() * times);
  grid.run(runtime, [&](const Span& span) {
    std::vector<T> lanes(times * kMaxLanes);
    sums[span.task] =
        kernel(points_of(tau, y, w, span), question_of(query, gamma, noise, span), span.size,
               posterior_of(d_mean, d_variance, span), points_of(d_tau, d_y, d_w, span), lanes.data());
    for (Index i = 0; i < times * kMaxLanes; ++i) d_times[span.task * times + i / kMaxLanes] += lanes[i];
  });
  for (Index row = 0; row < grid.rows; ++row) {
    for (Index q = 0; q < times; ++q) {
      double sum = 0;
      for (Index i = 0; i < grid.spans_in_row(); ++i)
        sum += d_times[(row * grid.spans_in_row() + i) * times + q];
      d_query[row * times + q] = sum;
    }
  }
  const Sums total = sum_in_order(sums);
  return {total.gamma, total.noise};
}

}  // namespace wgpnn
