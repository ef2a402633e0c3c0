// The UCE's two passes over the objects: the sums of a row, then the gradient. `Moments` and `Slopes` in
// kernels.h give the equations.
#pragma once

#include "vector/gp.h"

namespace wgpnn::WGPNN_VARIANT {

// The shift of a span whose means are all −∞. Being finite, it makes their terms 0 and not NaN.
constexpr Real kLowest = kSingle ? -__FLT_MAX__ : -__DBL_MAX__;

// The shift is subtracted first, so that the variance keeps its digits beside a mean of 10⁴.
WGPNN_INLINE Vec term_of(const Normal& logit, Real shift) {
  return exp(logit.mean - shift + Real(0.5) * logit.variance);
}

inline Moments moments(const Real* mean, const Real* variance, Index size) {
  const auto logits = [&](Index first) {
    return Normal{load(mean + first, size - first, -kInfinity), load(variance + first, size - first)};
  };
  Vec top = splat(kLowest), total = {}, spread = {};
  for (Index first = 0; first < size; first += kLanes) {
    const Normal logit = logits(first);
    top = max(logit.mean + Real(0.5) * logit.variance, top);
  }
  const Real shift = max_of(top);
  for (Index first = 0; first < size; first += kLanes) {
    const Normal logit = logits(first);
    const Vec term = term_of(logit, shift);
    total += term;
    spread += expm1(logit.variance) * term * term;
  }
  return {shift, sum_of(total), sum_of(spread)};
}

WGPNN_INLINE Normal uce_gradient(const Normal& logit, const Slopes& slopes) {
  const Vec term = term_of(logit, Real(slopes.shift));
  const Vec square = Real(slopes.quadratic) * term * term, excess = expm1(logit.variance) * square;
  const Vec d_mean = Real(slopes.linear) * term - excess;
  return {d_mean, Real(0.5) * (d_mean - excess - square)};
}

// The outputs may be the inputs.
inline void uce_backward(const Real* mean, const Real* variance, Index size, Slopes slopes, Real* d_mean,
                         Real* d_variance) {
  for (Index first = 0; first < size; first += kLanes) {
    const Index left = size - first;
    const Normal g = uce_gradient({load(mean + first, left), load(variance + first, left)}, slopes);
    store(g.mean, d_mean + first, left);
    store(g.variance, d_variance + first, left);
  }
}

// For objects that share one variance, which the caller factors out: replaces each mean by its term
// t = exp(mean − shift), and returns Σ t as the total and Σ t² as the spread.
inline Moments exponentiate(Real* mean, Index size) {
  Vec top = splat(kLowest), total = {}, squares = {};
  for (Index first = 0; first < size; first += kLanes) {
    top = max(load(mean + first, size - first, kLowest), top);
  }
  const Real shift = max_of(top);
  for (Index first = 0; first < size; first += kLanes) {
    const Vec term = exp(load(mean + first, size - first, -kInfinity) - shift);
    store(term, mean + first, size - first);
    total += term;
    squares += term * term;
  }
  return {shift, sum_of(total), sum_of(squares)};
}

// t ← linear·t − quadratic·t²
inline void terms_to_gradient(Real* terms, Index size, Real linear, Real quadratic) {
  for (Index first = 0; first < size; first += kLanes) {
    const Vec term = load(terms + first, size - first);
    store(term * (linear - quadratic * term), terms + first, size - first);
  }
}

}  // namespace wgpnn::WGPNN_VARIANT
