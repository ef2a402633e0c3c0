// One weighted GP in each lane:
//   K_ij = min(w_i, w_j)·exp(−γ²(τ_i − τ_j)²) + noise·[i = j],   k_i = w_i·exp(−γ²(τ_i − q)²)
//   mean = kᵀK⁻¹y,   variance = 1 − kᵀK⁻¹k
#pragma once

#include "vector/cholesky.h"
#include "vector/maths.h"

namespace wgpnn::WGPNN_VARIANT {

struct Normal {
  Vec mean, variance;
};

template <int N>
struct Gp {
  Vec tau[N], y[N], w[N];
  Vec closeness[N][N];  // exp(−γ²(τ_i − τ_j)²), below the diagonal
  Cholesky<N> factor;
  Real rate;

  // Loads the objects from `first` on, and factors their K.
  WGPNN_INLINE Gp(const Points<const Real>& points, const Question<Real>& question, Index first, Index left)
      : rate(-question.gamma * question.gamma * kLog2E) {
    WGPNN_UNROLL
    for (int i = 0; i < N; ++i) {
      const Index at = i * points.stride + first;
      tau[i] = load(points.tau + at, left);
      y[i] = load(points.y + at, left);
      w[i] = load(points.w + at, left);
    }
    WGPNN_UNROLL
    for (int i = 0; i < N; ++i) {
      Vec row[N];
      WGPNN_UNROLL
      for (int j = 0; j < i; ++j) {
        closeness[i][j] = decay(tau[i] - tau[j]);
        row[j] = min(w[i], w[j]) * closeness[i][j];
      }
      row[i] = w[i] + question.noise;
      factor.add_row(i, row);
    }
  }

  WGPNN_INLINE Vec decay(Vec distance) const { return exp2(distance * distance * rate); }
};

// Mean and variance at each time of `question`. With z = L⁻¹y and v = L⁻¹k they are vᵀD⁻¹z and 1 − vᵀD⁻¹v.
template <int N>
void posterior(Points<const Real> points, Question<Real> question, Index size, Posterior<Real> out) {
  for (Index first = 0; first < size; first += kLanes) {
    const Index left = size - first;
    Gp<N> gp(points, question, first, left);
    Vec(&z)[N] = gp.y;
    gp.factor.forward(z);
    for (Index q = 0; q < question.time_count; ++q) {
      Vec v[N];
      WGPNN_UNROLL
      for (int i = 0; i < N; ++i) v[i] = gp.w[i] * gp.decay(gp.tau[i] - question.times[q]);
      gp.factor.forward(v);
      Normal logit = {Vec{}, splat(1)};
      WGPNN_UNROLL
      for (int i = 0; i < N; ++i) {
        const Vec scaled = v[i] * gp.factor.inverse_pivot[i];
        logit.mean += scaled * z[i];
        logit.variance -= scaled * v[i];
      }
      store(logit.mean, out.mean + q * out.stride + first, left);
      store(logit.variance, out.variance + q * out.stride + first, left);
    }
  }
}

// The reverse of `posterior`: call `add_time` for each time, then `finish`.
//
// With a = K⁻¹y, u = K⁻¹k and incoming gradients gμ and gσ, no adjoint of the factorisation is needed:
//   ∂y = gμ·u,   ∂k = gμ·a − 2gσ·u,   ∂K = −gμ·u·aᵀ + gσ·u·uᵀ,   ∂noise = trace ∂K
// A kernel value κ at distance d with gradient g pulls with g·κ·d: it adds −2γ² times that to ∂d, and
// −2γ·d times that to ∂γ.
template <int N>
struct GpGradient {
  Vec d_tau[N], d_y[N], d_w[N], d_gamma = {}, d_noise = {};

  WGPNN_INLINE GpGradient(const Gp<N>& gp, Real gamma) : gp_(gp), gamma_(gamma) {
    WGPNN_UNROLL
    for (int i = 0; i < N; ++i) {
      a_[i] = gp.y[i];
      d_tau[i] = d_y[i] = d_w[i] = Vec{};
      WGPNN_UNROLL
      for (int j = 0; j <= i; ++j) outer_[i][j] = Vec{};
    }
    gp.factor.solve(a_);
  }

  // `upstream` maps the posterior at `time` to its gradient. Returns the gradient of the time.
  template <class Upstream>
  WGPNN_INLINE Vec add_time(Real time, Upstream upstream) {
    Vec closeness[N], k[N], u[N];
    WGPNN_UNROLL
    for (int i = 0; i < N; ++i) {
      closeness[i] = gp_.decay(gp_.tau[i] - time);
      u[i] = k[i] = gp_.w[i] * closeness[i];
    }
    gp_.factor.solve(u);
    Normal logit = {Vec{}, splat(1)};
    WGPNN_UNROLL
    for (int i = 0; i < N; ++i) {
      logit.mean += k[i] * a_[i];
      logit.variance -= k[i] * u[i];
    }
    const Normal g = upstream(logit);

    Vec pulls = {};
    WGPNN_UNROLL
    for (int i = 0; i < N; ++i) {
      const Vec twice = (g.variance + g.variance) * u[i];
      WGPNN_UNROLL
      for (int j = 0; j <= i; ++j) outer_[i][j] += twice * u[j];
      d_y[i] += g.mean * u[i];
      const Vec d_k = g.mean * a_[i] - twice, distance = gp_.tau[i] - time;
      const Vec pull = d_k * (k[i] * distance);
      d_w[i] += d_k * closeness[i];
      d_tau[i] += pull;
      d_gamma += pull * distance;
      pulls += pull;
    }
    return pulls * (2 * gamma_ * gamma_);
  }

  // Adds the gradient that flows through K.
  WGPNN_INLINE void finish() {
    WGPNN_UNROLL
    for (int i = 0; i < N; ++i) {
      const Vec d_diagonal = Real(0.5) * outer_[i][i] - d_y[i] * a_[i];
      d_w[i] += d_diagonal;
      d_noise += d_diagonal;
      WGPNN_UNROLL
      for (int j = 0; j < i; ++j) {
        const Vec d_min = (outer_[i][j] - d_y[i] * a_[j] - d_y[j] * a_[i]) * gp_.closeness[i][j];
        // Tied weights share the gradient of their minimum equally, as in torch.
        const Vec share = gp_.w[i] == gp_.w[j] ? Real(0.5) * d_min : d_min;
        d_w[i] = gp_.w[i] > gp_.w[j] ? d_w[i] : d_w[i] + share;
        d_w[j] = gp_.w[j] > gp_.w[i] ? d_w[j] : d_w[j] + share;
        const Vec distance = gp_.tau[i] - gp_.tau[j];
        const Vec pull = d_min * (min(gp_.w[i], gp_.w[j]) * distance);
        d_tau[i] += pull;
        d_tau[j] -= pull;
        d_gamma += pull * distance;
      }
    }
    WGPNN_UNROLL
    for (int i = 0; i < N; ++i) d_tau[i] *= -2 * gamma_ * gamma_;
    d_gamma *= -2 * gamma_;
  }

 private:
  const Gp<N>& gp_;
  Real gamma_;
  Vec a_[N];
  Vec outer_[N][N];  // Σ 2gσ·u·uᵀ over the times, lower triangle
};

// Gradients of the points from those of the posterior. The gradient of time q is added, lane by lane, to
// `time_lanes[q * kMaxLanes ...]`. Factoring K again costs less than storing and reading the factor.
template <int N>
Sums posterior_backward(Points<const Real> points, Question<Real> question, Index size,
                        Posterior<const Real> upstream, Points<Real> out, Real* time_lanes) {
  Vec d_gamma = {}, d_noise = {};
  for (Index first = 0; first < size; first += kLanes) {
    const Index left = size - first;
    const Gp<N> gp(points, question, first, left);
    GpGradient<N> gradient(gp, question.gamma);
    for (Index q = 0; q < question.time_count; ++q) {
      const Index at = q * upstream.stride + first;
      const Normal g = {load(upstream.mean + at, left), load(upstream.variance + at, left)};
      const Vec d_time = gradient.add_time(question.times[q], [&](const Normal&) { return g; });
      Real* lanes = time_lanes + q * kMaxLanes;
      store(load(lanes) + within(d_time, left), lanes);
    }
    gradient.finish();
    WGPNN_UNROLL
    for (int i = 0; i < N; ++i) {
      const Index at = i * out.stride + first;
      store(gradient.d_tau[i], out.tau + at, left);
      store(gradient.d_y[i], out.y + at, left);
      store(gradient.d_w[i], out.w + at, left);
    }
    d_gamma += within(gradient.d_gamma, left);
    d_noise += within(gradient.d_noise, left);
  }
  return {sum_of(d_gamma), sum_of(d_noise), 0};
}

}  // namespace wgpnn::WGPNN_VARIANT
