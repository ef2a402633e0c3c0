// The three matrix products of a fused loss, for one tile of rows.
//   state: [B, H].   table: [V, H].   scores: [B, V].   Gradients have their value's shape.
//
// They do not go through torch's BLAS. It does not promise the same bits for any number of threads, nor
// flush denormals, and on an AMD Zen 4 it ran the forward product at half this speed.
#pragma once

#include <memory>

#include "ops/arrays.h"

namespace wgpnn {

// Rows of the table, and rows of the state, that are multiplied at a time. Together they fit the L2 cache.
constexpr Index kTableBlock = 192;
constexpr Index kStateBlock = 318;

// scores = state·tableᵀ
template <class T>
void product_forward(const Runtime& runtime, Array<const T, 2> state, Array<const T, 2> table,
                     Array<T, 2> scores) {
  const Index rows = state.shape[0], width = state.shape[1], length = table.shape[0];
  expect_shape({length, width}, table);
  expect_shape({rows, length}, scores);
  runtime.run(pieces(length, kTableBlock), [&](Index block) {
    const Index first = block * kTableBlock;
    runtime.kernels<T>().multiply({state.data, width, 1}, {table.data + first * width, 1, width},
                                  {scores.data + first, length, 1},
                                  {rows, std::min(kTableBlock, length - first), width}, false);
  });
}

// d_state = d_scores·table.   d_table = d_scoresᵀ·state and d_bias = Σ d_scores, added if `accumulate`.
// A task takes a stretch of the table, and reads its part of d_scores from memory once for all three.
template <class T>
void product_backward(const Runtime& runtime, bool accumulate, Array<const T, 2> state,
                      Array<const T, 2> table, Array<const T, 2> d_scores, Array<T, 2> d_state,
                      Array<T, 2> d_table, Array<T, 1> d_bias) {
  const Index rows = state.shape[0], width = state.shape[1], length = table.shape[0];
  expect_shape({rows, width}, d_state);
  expect_shape({length, width}, table, d_table);
  expect_shape({rows, length}, d_scores);
  expect_shape({length}, d_bias);
  const Kernels<T>& kernels = runtime.kernels<T>();

  // Each task has its own d_state. Their number depends on the shape alone, and bounds their memory.
  constexpr Index kMostTasks = 192;
  const Index blocks = pieces(length, kTableBlock), part_size = rows * width;
  const Index tasks = std::min(kMostTasks, pieces(length, std::max(2 * kTableBlock, 2 * width)));
  const std::unique_ptr<T[]> parts(new T[tasks * part_size]);
  prefer_huge_pages(reinterpret_cast<std::uintptr_t>(parts.get()), tasks * part_size * sizeof(T));
  const Index layers = std::max<Index>(1, pieces(rows, kStateBlock));

  runtime.run(tasks, [&](Index task) {
    const std::unique_ptr<T[]> copy(new T[kStateBlock * kTableBlock]);
    const Index first_block = blocks * task / tasks;
    for (Index block = first_block; block < blocks * (task + 1) / tasks; ++block) {
      const Index first = block * kTableBlock, count = std::min(kTableBlock, length - first);
      if (!accumulate) std::fill_n(d_bias.data + first, count, T(0));
      for (Index layer = 0; layer < layers; ++layer) {
        const Index row = rows * layer / layers, height = rows * (layer + 1) / layers - row;
        kernels.copy_and_sum({d_scores.data + row * length + first, length, 1}, {height, count, 0},
                             {copy.get(), kTableBlock, 1}, d_bias.data + first);
        kernels.multiply({copy.get(), kTableBlock, 1}, {table.data + first * width, width, 1},
                         {parts.get() + task * part_size + row * width, width, 1}, {height, width, count},
                         block > first_block);
        kernels.multiply({copy.get(), 1, kTableBlock}, {state.data + row * width, width, 1},
                         {d_table.data + first * width, width, 1}, {count, width, height},
                         accumulate || layer > 0);
      }
    }
  });
  sum_parts(runtime, parts.get(), tasks, part_size, d_state.data);
}

}  // namespace wgpnn
