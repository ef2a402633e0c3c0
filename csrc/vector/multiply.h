// A matrix product on one thread, for blocks that fit the L2 cache. ops/product.h says why it is not BLAS.
#pragma once

#include "vector/simd.h"

namespace wgpnn::WGPNN_VARIANT {

// A patch of the output is summed in registers: 24 of AVX-512's 32, or 12 of 16 elsewhere.
constexpr int kPatchRows = 6;
constexpr int kPatchVectors = sizeof(Vec) == 64 ? 4 : 2;
constexpr Index kMaxDepth = 320;

// Copies `columns` columns of `right` into `panel` [depth, Vectors], padded with zeros.
template <int Vectors>
WGPNN_INLINE void pack(const Matrix<const Real>& right, Index depth, Index columns, Vec* panel) {
  if (right.column_stride == 1) {
    for (Index k = 0; k < depth; ++k) {
      WGPNN_UNROLL
      for (int j = 0; j < Vectors; ++j) {
        panel[k * Vectors + j] = load(right.data + k * right.row_stride + j * kLanes, columns - j * kLanes);
      }
    }
    return;
  }
  for (int j = 0; j < Vectors; ++j) {
    const Real* from = right.data + j * kLanes * right.column_stride;
    const Index lanes = columns - j * kLanes < kLanes ? columns - j * kLanes : kLanes;
    for (Index k = 0; k < depth; ++k, from += right.row_stride) {
      Real* to = reinterpret_cast<Real*>(panel + k * Vectors + j);
      if (lanes == kLanes) {
#pragma GCC unroll 16
        for (Index i = 0; i < kLanes; ++i) to[i] = from[i * right.column_stride];
      } else {
        for (Index i = 0; i < kLanes; ++i) to[i] = i < lanes ? from[i * right.column_stride] : 0;
      }
    }
  }
}

// `multiply` for an output that is `Vectors` wide.
template <int Vectors>
void multiply_panel(Matrix<const Real> left, Matrix<const Real> right, Matrix<Real> out, Extents size,
                    bool accumulate) {
  if constexpr (Vectors > 1) {
    if (size.columns <= (Vectors - 1) * kLanes) {
      return multiply_panel<Vectors - 1>(left, right, out, size, accumulate);
    }
  }
  Vec panel[kMaxDepth * Vectors];
  pack<Vectors>(right, size.depth, size.columns, panel);
  for (Index first = 0; first < size.rows; first += kPatchRows) {
    // Rows past the end repeat the last one, and are not stored.
    const Real* from[kPatchRows];
    Real* to[kPatchRows];
    Vec sum[kPatchRows][Vectors];
    WGPNN_UNROLL
    for (int i = 0; i < kPatchRows; ++i) {
      const Index row = first + i < size.rows ? first + i : size.rows - 1;
      from[i] = left.data + row * left.row_stride;
      to[i] = out.data + row * out.row_stride;
      __builtin_prefetch(to[i] + size.columns - 1, 1);
      WGPNN_UNROLL
      for (int j = 0; j < Vectors; ++j) {
        __builtin_prefetch(to[i] + j * kLanes, 1);
        sum[i][j] = Vec{};
      }
    }
#pragma GCC unroll 2
    for (Index k = 0; k < size.depth; ++k) {
      WGPNN_UNROLL
      for (int i = 0; i < kPatchRows; ++i) {
        const Real factor = from[i][k * left.column_stride];
        WGPNN_UNROLL
        for (int j = 0; j < Vectors; ++j) sum[i][j] += factor * panel[k * Vectors + j];
      }
    }
    WGPNN_UNROLL
    for (int i = 0; i < kPatchRows; ++i) {
      if (first + i >= size.rows) break;
      WGPNN_UNROLL
      for (int j = 0; j < Vectors; ++j) {
        Real* at = to[i] + j * kLanes;
        const Index lanes = j + 1 < Vectors ? kLanes : size.columns - j * kLanes;
        store(accumulate ? sum[i][j] + load(at, lanes) : sum[i][j], at, lanes);
      }
    }
  }
}

// out = left·right, or out += left·right. The rows of `out` are contiguous.
inline void multiply(Matrix<const Real> left, Matrix<const Real> right, Matrix<Real> out, Extents size,
                     bool accumulate) {
  // Near-equal pieces, because a narrow panel has too few sums to hide the latency of an FMA.
  const Index vectors = (size.columns + kLanes - 1) / kLanes;
  const Index panels = (vectors + kPatchVectors - 1) / kPatchVectors;
  const Index layers = size.depth == 0 ? 1 : (size.depth + kMaxDepth - 1) / kMaxDepth;
  for (Index layer = 0; layer < layers; ++layer) {
    const Index k = size.depth * layer / layers, depth = size.depth * (layer + 1) / layers - k;
    for (Index panel = 0; panel < panels; ++panel) {
      const Index start = vectors * panel / panels * kLanes;
      const Index stop = panel + 1 == panels ? size.columns : vectors * (panel + 1) / panels * kLanes;
      multiply_panel<kPatchVectors>({left.data + k * left.column_stride, left.row_stride, left.column_stride},
                                    {right.data + k * right.row_stride + start * right.column_stride,
                                     right.row_stride, right.column_stride},
                                    {out.data + start, out.row_stride, 1}, {size.rows, stop - start, depth},
                                    accumulate || layer > 0);
    }
  }
}

// Copies a block of `size.rows` × `size.columns` into contiguous memory, and adds its rows to `sums`.
inline void copy_and_sum(Matrix<const Real> block, Extents size, Matrix<Real> copy, Real* sums) {
  constexpr Index kRowsAhead = 6;
  for (Index row = 0; row < size.rows; ++row) {
    const Real* from = block.data + row * block.row_stride;
    const Real* ahead = row + kRowsAhead < size.rows ? from + kRowsAhead * block.row_stride : from;
    for (Index at = 0; at < size.columns; at += kLanes) {
      const Index left = size.columns - at;
      __builtin_prefetch(ahead + at);
      const Vec value = load(from + at, left);
      store(value, copy.data + row * copy.row_stride + at, left);
      store(load(sums + at, left) + value, sums + at, left);
    }
  }
}

}  // namespace wgpnn::WGPNN_VARIANT
