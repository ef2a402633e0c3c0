// The evidence model's network over all candidates of a batch. vector/candidates.h has its equations.
//   offsets: [B + 1].   features: [C, F].   links: [C, D].   prior: [C].   out: [O, C].
//   conditions: [B, D + 3W + F + O].   first: [F + D + 1, W].   second: [W, W].   last: [O, W].
#pragma once

#include <memory>

#include "ops/arrays.h"

namespace wgpnn {

// Cuts the candidates into tasks of whole rows, and those into blocks. No cut depends on the threads.
template <class T>
class CandidateTasks {
 public:
  CandidateTasks(Array<const Index, 1> offsets, Array<const T, 2> features, Array<const T, 2> links,
                 Array<const T, 1> prior, Array<const T, 2> conditions, Array<const T, 2> first,
                 Array<const T, 2> second, Array<const T, 2> last)
      : sizes{features.shape[1], links.shape[1], first.shape[0], last.shape[1], last.shape[0]},
        layers{conditions.data, first.data, second.data, last.data},
        candidates(prior.shape[0]),
        count(std::min(kMostTasks, pieces(candidates, 2 * kBlock))),
        offsets_(offsets),
        whole_{features.data, links.data, prior.data, nullptr, candidates} {
    const LayerSizes& n = sizes;
    expect_shape({candidates, n.features}, features);
    expect_shape({candidates, n.links}, links);
    expect_shape({offsets.shape[0] - 1, n.links + 3 * n.width + n.features + n.outputs}, conditions);
    expect_shape({n.features + n.links + 1, n.width}, first);
    expect_shape({n.width, n.width}, second);
  }

  // Calls step(start, block, scratch) for each block of a task, in order.
  template <class Step>
  void for_blocks(Index task, Step step) const {
    const std::unique_ptr<T[]> scratch(new T[kBlock * (sizes.inputs + 4 * sizes.width + sizes.outputs)]);
    Index rows[kBlock], row = first_row(task);
    const Index stop = offsets_[first_row(task + 1)];
    for (Index start = offsets_[row]; start < stop; start += kBlock) {
      const Index size = std::min(kBlock, stop - start);
      for (Index c = 0; c < size; ++c) {
        while (offsets_[row + 1] <= start + c) ++row;
        rows[c] = row;
      }
      const CandidateBlock<T> block{whole_.features + start * sizes.features,
                                    whole_.links + start * sizes.links, whole_.prior + start, rows, size};
      step(start, block, scratch.get());
    }
  }

  const LayerSizes sizes;
  const Layers<const T> layers;
  const Index candidates, count;

 private:
  static constexpr Index kBlock = 192, kMostTasks = 64;

  Index first_row(Index task) const {
    const Index* const end = offsets_.data + offsets_.shape[0] - 1;
    return std::lower_bound(offsets_.data, end, candidates * task / count) - offsets_.data;
  }

  Array<const Index, 1> offsets_;
  CandidateBlock<T> whole_;
};

template <class T>
void candidates_forward(const Runtime& runtime, Array<const Index, 1> offsets, Array<const T, 2> features,
                        Array<const T, 2> links, Array<const T, 1> prior, Array<const T, 2> conditions,
                        Array<const T, 2> first, Array<const T, 2> second, Array<const T, 2> last,
                        Array<T, 2> out) {
  const CandidateTasks<T> tasks(offsets, features, links, prior, conditions, first, second, last);
  expect_shape({tasks.sizes.outputs, tasks.candidates}, out);
  runtime.run(tasks.count, [&](Index task) {
    tasks.for_blocks(task, [&](Index start, const CandidateBlock<T>& block, T* scratch) {
      runtime.kernels<T>().candidates_forward(tasks.sizes, tasks.layers, block, scratch,
                                              {out.data + start, tasks.candidates, 1});
    });
  });
}

// `d_weights` [F + D + 1 + W + O, W] holds the gradients of first, second and last. Each task sums its own.
template <class T>
void candidates_backward(const Runtime& runtime, Array<const Index, 1> offsets, Array<const T, 2> features,
                         Array<const T, 2> links, Array<const T, 1> prior, Array<const T, 2> conditions,
                         Array<const T, 2> first, Array<const T, 2> second, Array<const T, 2> last,
                         Array<const T, 2> d_out, Array<T, 2> d_links, Array<T, 1> d_prior,
                         Array<T, 2> d_conditions, Array<T, 2> d_weights) {
  const CandidateTasks<T> tasks(offsets, features, links, prior, conditions, first, second, last);
  const LayerSizes& n = tasks.sizes;
  expect_shape({n.outputs, tasks.candidates}, d_out);
  expect_shape({tasks.candidates, n.links}, d_links);
  expect_shape({tasks.candidates}, d_prior);
  expect_shape({conditions.shape[0], conditions.shape[1]}, d_conditions);
  expect_shape({n.inputs + n.width + n.outputs, n.width}, d_weights);
  std::fill_n(d_conditions.data, conditions.shape[0] * conditions.shape[1], T(0));

  const Index part_size = d_weights.shape[0] * n.width;
  const std::unique_ptr<T[]> parts(new T[tasks.count * part_size]);
  runtime.run(tasks.count, [&](Index task) {
    T* const part = parts.get() + task * part_size;
    std::fill_n(part, part_size, T(0));
    const Layers<T> gradient{d_conditions.data, part, part + n.inputs * n.width,
                             part + (n.inputs + n.width) * n.width};
    tasks.for_blocks(task, [&](Index start, const CandidateBlock<T>& block, T* scratch) {
      runtime.kernels<T>().candidates_backward(n, tasks.layers, block, scratch,
                                               {d_out.data + start, tasks.candidates, 1}, gradient,
                                               d_links.data + start * n.links, d_prior.data + start);
    });
  });
  sum_parts(runtime, parts.get(), tasks.count, part_size, d_weights.data);
}

}  // namespace wgpnn
