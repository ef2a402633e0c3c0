// Products with a sparse matrix S, given as ragged rows: row r holds `weights[e]` at `columns[e]` for each
// e from offsets[r] to offsets[r + 1] − 1.
//   dense: [rows, D].   table: [V, D].   offsets: [rows + 1].   columns, weights: [entries].
#pragma once

#include <memory>
#include <numeric>
#include <vector>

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

// table = Sᵀ·dense. Each run of S's rows sorts its entries by the band of the table that they add to. Then
// each band takes its entries run by run, so a row's sum has the order of S for any number of threads.
template <class T>
void scatter_rows(const Runtime& runtime, Array<const T, 2> dense, Array<const Index, 1> offsets,
                  Array<const Index, 1> columns, Array<const T, 1> weights, Array<T, 2> table) {
  const Index rows = offsets.shape[0] - 1, width = table.shape[1];
  expect_shape({rows, width}, dense);
  expect_shape({columns.shape[0]}, weights);
  const Index length = table.shape[0], threads = runtime.threads();
  int band_bits = 0;  // several bands a thread, because hubs make some far fuller than others
  while (length >> band_bits > std::min<Index>(8 * threads, 256)) ++band_bits;
  const Index bands = pieces(length, Index(1) << band_bits);
  const Index runs = std::min({rows, 2 * threads, pieces(columns.shape[0], 2048)});

  const std::unique_ptr<Entry<T>[]> sorted(new Entry<T>[columns.shape[0]]);
  std::vector<std::vector<Index>> bounds(runs);  // [runs, bands + 1] into `sorted`
  runtime.run(runs, [&, band_bits](Index run) {
    const Index start = rows * run / runs, stop = rows * (run + 1) / runs;
    std::vector<Index> next(bands + 1);
    next[0] = offsets[start];
    for (Index entry = offsets[start], end = offsets[stop]; entry < end; ++entry) {
      ++next[1 + (columns[entry] >> band_bits)];
    }
    std::partial_sum(next.begin(), next.end(), next.begin());
    bounds[run] = next;
    for (Index row = start; row < stop; ++row) {
      for (Index entry = offsets[row], end = offsets[row + 1]; entry < end; ++entry) {
        sorted[next[columns[entry] >> band_bits]++] = {row, columns[entry], weights[entry]};
      }
    }
  });
  runtime.run(bands, [&](Index band) {
    const Index first = band << band_bits, last = std::min(length, (band + 1) << band_bits);
    std::fill(table.data + first * width, table.data + last * width, T(0));
    for (const std::vector<Index>& run : bounds) {
      runtime.kernels<T>().scatter_rows(dense.data, width, sorted.get() + run[band],
                                        run[band + 1] - run[band], table.data);
    }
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
