// Products with a sparse matrix S, given as ragged rows: row r holds `weights[e]` at `columns[e]` for each
// e from offsets[r] to offsets[r + 1] − 1.
//   dense: [rows, D].   table: [V, D].   offsets: [rows + 1].   columns, weights: [entries].
#pragma once

#include "ops/arrays.h"

namespace wgpnn {

// Calls task(start, stop) on runs of rows that hold a few thousand entries on average.
template <class Task>
void for_row_runs(const Runtime& runtime, Index rows, Index entries, Task task) {
  const Index runs = std::min(rows, 1 + (rows + entries) / 2048);
  runtime.run(runs, [&](Index run) { task(rows * run / runs, rows * (run + 1) / runs); });
}

// dense = S·table
template <class T>
void gather_rows(const Runtime& runtime, Array<const T, 2> table, Array<const Index, 1> offsets,
                 Array<const Index, 1> columns, Array<const T, 1> weights, Array<T, 2> dense) {
  const Index rows = offsets.shape[0] - 1, width = table.shape[1];
  expect_shape({rows, width}, dense);
  expect_shape({columns.shape[0]}, weights);
  for_row_runs(runtime, rows, columns.shape[0], [&](Index start, Index stop) {
    runtime.kernels<T>().gather_rows(table.data, width, offsets.data + start, stop - start, columns.data,
                                     weights.data, dense.data + start * width);
  });
}

// table = Sᵀ·dense. Each thread owns some rows of the table and picks their entries out of all of S, so a
// row's sum has the same order for any number of threads.
template <class T>
void scatter_rows(const Runtime& runtime, Array<const T, 2> dense, Array<const Index, 1> offsets,
                  Array<const Index, 1> columns, Array<const T, 1> weights, Array<T, 2> table) {
  const Index rows = offsets.shape[0] - 1, width = table.shape[1];
  expect_shape({rows, width}, dense);
  expect_shape({columns.shape[0]}, weights);
  const auto kernel = runtime.kernels<T>().scatter_rows;
  const Index owners = runtime.threads();
  runtime.run(owners, [=](Index owner) {
    const Index first = table.shape[0] * owner / owners, last = table.shape[0] * (owner + 1) / owners;
    std::fill(table.data + first * width, table.data + last * width, T(0));
    constexpr Index kBatch = 256;
    Entry<T> owned[kBatch];
    Index count = 0;
    for (Index row = 0; row < rows; ++row) {
      for (Index entry = offsets[row], stop = offsets[row + 1]; entry < stop; ++entry) {
        // Written always and kept if owned: a branch here would be mispredicted half the time.
        const Index column = columns[entry];
        owned[count] = {row, column, weights[entry]};
        count += (column >= first) & (column < last);
        if (count == kBatch) {
          kernel(dense.data, width, owned, count, table.data);
          count = 0;
        }
      }
    }
    kernel(dense.data, width, owned, count, table.data);
  });
}

// out[e] = dense[row of e]·table[columns[e]]
template <class T>
void dot_rows(const Runtime& runtime, Array<const T, 2> dense, Array<const T, 2> table,
              Array<const Index, 1> offsets, Array<const Index, 1> columns, Array<T, 1> out) {
  const Index rows = offsets.shape[0] - 1, width = table.shape[1];
  expect_shape({rows, width}, dense);
  expect_shape({columns.shape[0]}, out);
  for_row_runs(runtime, rows, columns.shape[0], [&](Index start, Index stop) {
    for (Index row = start; row < stop; ++row) {
      runtime.kernels<T>().dot_rows(dense.data + row * width, table.data, width, columns.data + offsets[row],
                                    offsets[row + 1] - offsets[row], out.data + offsets[row]);
    }
  });
}

}  // namespace wgpnn
