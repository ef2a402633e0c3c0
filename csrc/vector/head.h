// The paper's head after its dense layers. One buffer holds in turn their output, the pseudo-points, and
// the gradient of their output.
#pragma once

#include "vector/uce.h"

namespace wgpnn::WGPNN_VARIANT {

// Adds the bias and applies τ = softplus, y = ReLU and w = sigmoid, in place (eqs. 7–9).
inline void activate(Points<Real> raw, Points<const Real> bias, Index points, Index size) {
  for (Index i = 0; i < points; ++i) {
    for (Index first = 0; first < size; first += kLanes) {
      const Index left = size - first, at = i * raw.stride + first, bias_at = i * bias.stride + first;
      const Vec tau = load(raw.tau + at, left) + load(bias.tau + bias_at, left);
      const Vec y = load(raw.y + at, left) + load(bias.y + bias_at, left);
      const Vec w = load(raw.w + at, left) + load(bias.w + bias_at, left);
      store(softplus(tau), raw.tau + at, left);
      store(relu(y), raw.y + at, left);
      store(sigmoid(w), raw.w + at, left);
    }
  }
}

// Replaces activated points by the gradient, before activation, of the UCE at `question.times[0]` plus the
// regulariser at `question.times[1]`. `hits` counts how often each object is a target.
template <int N>
Sums head_backward(Points<Real> points, Question<Real> question, Index size, Slopes slopes, const Real* hits,
                   Penalty penalty) {
  const Real alpha = penalty.alpha, beta = penalty.beta, nu = penalty.nu;
  Vec d_gamma = {}, d_noise = {}, regulariser = {};
  for (Index first = 0; first < size; first += kLanes) {
    const Index left = size - first;
    const Vec hit = load(hits + first, left);
    const Gp<N> gp({points.tau, points.y, points.w, points.stride}, question, first, left);
    GpGradient<N> gradient(gp, question.gamma);
    Vec cost;
    gradient.add_time(question.times[1], [&](const Normal& logit) {
      const Vec gap = logit.variance - nu;
      cost = alpha * logit.mean * logit.mean + beta * gap * gap;
      return Normal{2 * alpha * logit.mean, 2 * beta * gap};
    });
    gradient.add_time(question.times[0], [&](const Normal& logit) {
      const Normal g = uce_gradient(logit, slopes);
      return Normal{g.mean - hit, g.variance};
    });
    gradient.finish();

    // Each activation's slope follows from its output: softplus' = 1 − exp(−τ), sigmoid' = w·(1 − w).
    WGPNN_UNROLL
    for (int i = 0; i < N; ++i) {
      const Index at = i * points.stride + first;
      store(-gradient.d_tau[i] * expm1(-gp.tau[i]), points.tau + at, left);
      store(gp.y[i] <= 0 ? Vec{} : gradient.d_y[i], points.y + at, left);
      store(gradient.d_w[i] * (gp.w[i] - gp.w[i] * gp.w[i]), points.w + at, left);
    }
    d_gamma += within(gradient.d_gamma, left);
    d_noise += within(gradient.d_noise, left);
    regulariser += within(cost, left);
  }
  return {sum_of(d_gamma), sum_of(d_noise), sum_of(regulariser)};
}

}  // namespace wgpnn::WGPNN_VARIANT
