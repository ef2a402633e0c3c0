// One N×N Cholesky factorisation in each lane, unrolled.
#pragma once

#include "vector/simd.h"

namespace wgpnn::WGPNN_VARIANT {

// The form without square roots, K = L·D·Lᵀ with a unit diagonal in L. D is kept inverted, so the solves
// never divide. A lane whose K is not positive definite becomes NaN.
template <int N>
struct Cholesky {
  Vec lower[N][N];  // read below the diagonal only
  Vec inverse_pivot[N];

  // Factors row i of K, given as `row[0..i]`, after the rows above it. Overwrites `row`.
  WGPNN_INLINE void add_row(int i, Vec (&row)[N]) {
    WGPNN_UNROLL
    for (int j = 0; j < i; ++j) {
      WGPNN_UNROLL
      for (int k = 0; k < j; ++k) row[j] -= row[k] * lower[j][k];
      lower[i][j] = row[j] * inverse_pivot[j];
      row[i] -= row[j] * lower[i][j];
    }
    inverse_pivot[i] = row[i] > 0 ? 1 / row[i] : splat(kNaN);
  }

  // x ← L⁻¹x
  WGPNN_INLINE void forward(Vec (&x)[N]) const {
    WGPNN_UNROLL
    for (int i = 1; i < N; ++i) {
      WGPNN_UNROLL
      for (int j = 0; j < i; ++j) x[i] -= lower[i][j] * x[j];
    }
  }

  // x ← K⁻¹x
  WGPNN_INLINE void solve(Vec (&x)[N]) const {
    forward(x);
    WGPNN_UNROLL
    for (int i = N - 1; i >= 0; --i) {
      x[i] *= inverse_pivot[i];
      WGPNN_UNROLL
      for (int j = N - 1; j > i; --j) x[i] -= lower[j][i] * x[j];
    }
  }
};

}  // namespace wgpnn::WGPNN_VARIANT
