// Where an op runs: on which instruction set, and on how many threads.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "kernels.h"

namespace wgpnn {

// The sets that this CPU can run, fastest first.
std::vector<std::string> instruction_sets();

// Asks Linux to back fresh memory with 2 MB pages, which makes touching it several times cheaper.
void prefer_huge_pages(std::uintptr_t address, std::size_t bytes);

// Takes the address of GOMP_parallel in the OpenMP runtime that torch has loaded: GCC's, LLVM's and Intel's
// all have it. The extension links no runtime of its own, because a second one fights torch's for the cores,
// and on macOS aborts the process. Until this is called, ops run on one thread.
void share_threads(std::uintptr_t gomp_parallel);

class Runtime {
 public:
  Runtime(const std::string& instruction_set, int threads);

  template <class T>
  const Kernels<T>& kernels() const {
    if constexpr (std::is_same_v<T, float>) {
      return *float_kernels_;
    } else {
      return *double_kernels_;
    }
  }

  int threads() const { return threads_; }

  // Runs task(0) to task(count − 1) in any order, with denormals flushed to zero. A task writes only its
  // own outputs and the caller combines them in order, so the threads cannot change a bit of the result.
  void run(Index count, const std::function<void(Index)>& task) const;

 private:
  const Kernels<float>* float_kernels_;
  const Kernels<double>* double_kernels_;
  int threads_;
};

}  // namespace wgpnn
