// The paper's head for one tile of rows, between its matrix products. No gradient is known before a row's
// Z, so the loss takes two passes, and ranks that share the objects join their statistics in between.
//   buffer: [B, 3, N, E].   bias: [3, N, E].   times: [B, 2], the query's and the regulariser's.
//   statistics: [B, 4], each row's `Moments` and then the sum of its targets' means.
//   offsets: [B + 1], into `targets`. A target outside 0 to E − 1 belongs to another rank.
#pragma once

#include <tuple>

#include "ops/gp.h"
#include "ops/uce.h"

namespace wgpnn {

template <class T>
Points<T> stacked_points(T* first_object, Index points, Index objects) {
  return {first_object, first_object + points * objects, first_object + 2 * points * objects, objects};
}

template <class T>
Points<T> points_of(const Array<T, 4>& buffer, const Span& span) {
  const Index points = buffer.shape[2], objects = buffer.shape[3];
  return stacked_points(buffer.data + span.row * 3 * points * objects + span.first, points, objects);
}

// Activates one span of the buffer in place, and finds its posterior while it is in the cache.
template <class T>
void activate_and_solve(const Runtime& runtime, const Array<T, 4>& buffer, const Array<const T, 3>& bias,
                        const Span& span, const Question<T>& question, const Posterior<T>& out) {
  const Index count = buffer.shape[2];
  const Points<T> points = points_of(buffer, span);
  runtime.kernels<T>().activate(points, stacked_points(bias.data + span.first, count, points.stride), count,
                                span.size);
  point_kernels<T>(runtime, count)
      .posterior({points.tau, points.y, points.w, points.stride}, question, span.size, out);
}

template <class T>
Grid grid_of(const Array<T, 4>& buffer) {
  expect_shape({buffer.shape[0], 3, buffer.shape[2], buffer.shape[3]}, buffer);
  return {buffer.shape[0], buffer.shape[3]};
}

// For evaluation.   query: [B, Q].   mean, variance: [B, Q, E].
template <class T>
void head_posterior(const Runtime& runtime, double gamma, double noise, Array<T, 4> buffer,
                    Array<const T, 3> bias, Array<const T, 2> query, Array<T, 3> mean, Array<T, 3> variance) {
  const Grid grid = grid_of(buffer);
  expect_shape({3, buffer.shape[2], grid.objects}, bias);
  expect_shape({grid.rows, query.shape[1]}, query);
  expect_shape({grid.rows, query.shape[1], grid.objects}, mean, variance);
  grid.run(runtime, [&](const Span& span) {
    activate_and_solve(runtime, buffer, bias, span, question_of(query, gamma, noise, span),
                       posterior_of(mean, variance, span));
  });
}

// The first pass: fills `statistics`, and leaves the pseudo-points in the buffer.
template <class T>
void head_statistics(const Runtime& runtime, double gamma, double noise, Array<T, 4> buffer,
                     Array<const T, 3> bias, Array<const T, 2> times, Array<const Index, 1> offsets,
                     Array<const Index, 1> targets, Array<double, 2> statistics) {
  const Grid grid = grid_of(buffer);
  expect_shape({3, buffer.shape[2], grid.objects}, bias);
  expect_shape({grid.rows, 2}, times);
  expect_shape({grid.rows + 1}, offsets);
  expect_shape({grid.rows, 4}, statistics);
  std::vector<Moments> parts(grid.tasks());
  std::vector<double> target_means(grid.tasks());
  grid.run(runtime, [&](const Span& span) {
    alignas(64) T mean[kSpan], variance[kSpan];
    const Question<T> question = {T(gamma), T(noise), times.data + 2 * span.row, 1};
    activate_and_solve(runtime, buffer, bias, span, question, {mean, variance, 0});
    parts[span.task] = runtime.kernels<T>().moments(mean, variance, span.size);
    for (Index i = offsets[span.row]; i < offsets[span.row + 1]; ++i) {
      if (span.holds(targets[i])) target_means[span.task] += mean[targets[i] - span.first];
    }
  });
  runtime.run(grid.rows, [&](Index row) {
    const Index spans = grid.spans_in_row();
    const Moments whole = merge(parts.data() + row * spans, spans);
    const double* means = target_means.data() + row * spans;
    const double values[] = {whole.shift, whole.total, whole.spread,
                             std::accumulate(means, means + spans, 0.0)};
    std::copy_n(values, 4, statistics.data + 4 * row);
  });
}

// The second pass: turns the buffer into its gradient. `alpha` and `beta` weigh one object for one target.
// Returns the UCE, and what these objects add to the regulariser and to the gradients of gamma and noise.
template <class T>
std::tuple<double, double, double, double> head_gradient(const Runtime& runtime, double gamma, double noise,
                                                         bool lognormal, double alpha, double beta, double nu,
                                                         Array<T, 4> buffer, Array<const T, 2> times,
                                                         Array<const Index, 1> offsets,
                                                         Array<const Index, 1> targets,
                                                         Array<const double, 2> statistics) {
  const Grid grid = grid_of(buffer);
  expect_shape({grid.rows, 2}, times);
  expect_shape({grid.rows + 1}, offsets);
  expect_shape({grid.rows, 4}, statistics);
  const auto kernel = point_kernels<T>(runtime, buffer.shape[2]).head_backward;
  const auto count_of = [&](Index row) { return double(offsets[row + 1] - offsets[row]); };
  const auto moments_of = [&](Index row) {
    return Moments{statistics[4 * row], statistics[4 * row + 1], statistics[4 * row + 2]};
  };
  std::vector<Sums> sums(grid.tasks());
  grid.run(runtime, [&](const Span& span) {
    alignas(64) T hits[kSpan] = {};
    for (Index i = offsets[span.row]; i < offsets[span.row + 1]; ++i) {
      if (span.holds(targets[i])) hits[targets[i] - span.first] += 1;
    }
    const double count = count_of(span.row);
    sums[span.task] =
        kernel(points_of(buffer, span), question_of(times, gamma, noise, span), span.size,
               row_slopes(moments_of(span.row), count, lognormal), hits, {count * alpha, count * beta, nu});
  });
  double uce = 0;
  for (Index row = 0; row < grid.rows; ++row) {
    uce += row_loss(moments_of(row), count_of(row), statistics[4 * row + 3], lognormal);
  }
  const Sums total = sum_in_order(sums);
  return {uce, total.penalty, total.gamma, total.noise};
}

}  // namespace wgpnn
