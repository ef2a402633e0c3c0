#include "runtime.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <stdexcept>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif
#ifdef __linux__
#include <sys/mman.h>
#endif

namespace wgpnn {
namespace {

struct Variant {
  const char* name;
  const Kernels<float>* float_kernels;
  const Kernels<double>* double_kernels;
};

template <Isa isa>
Variant variant(const char* name) {
  return {name, &kernels_for<float, isa>(), &kernels_for<double, isa>()};
}

std::vector<Variant> find_variants() {
  std::vector<Variant> found;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) {
    found.push_back(variant<Isa::avx512>("avx512"));
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    found.push_back(variant<Isa::avx2>("avx2"));
  }
#endif
  found.push_back(variant<Isa::baseline>("baseline"));
#ifdef WGPNN_WIDE
  found.push_back(variant<Isa::wide>("wide"));
#endif
  return found;
}

const std::vector<Variant>& variants() {
  static const std::vector<Variant> found = find_variants();
  return found;
}

// Denormals cost Intel CPUs over a hundred cycles each. The mode belongs to a thread, and the threads are
// shared with torch, so each sets it for the length of an op and puts it back.
#ifdef __x86_64__
class FlushDenormals {
 public:
  FlushDenormals() { _mm_setcsr(saved_ | kFlushResults | kFlushInputs); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushResults = 0x8000, kFlushInputs = 0x0040;
  const unsigned saved_ = _mm_getcsr();
};
#else
struct FlushDenormals {};
#endif

// Runs body(data) on each of `threads` threads, and returns when all are done.
using Parallel = void (*)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
std::atomic<Parallel> parallel = nullptr;

// The tasks of one op. Each thread takes runs of them until none is left.
struct Queue {
  const std::function<void(Index)>& task;
  const Index count, run_length;
  std::atomic<Index> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure = nullptr;
};

void drain(void* data) {
  Queue& queue = *static_cast<Queue*>(data);
  [[maybe_unused]] const FlushDenormals flush;
  try {
    for (Index start; (start = queue.next.fetch_add(queue.run_length)) < queue.count;) {
      for (Index i = start; i < std::min(queue.count, start + queue.run_length); ++i) queue.task(i);
    }
  } catch (...) {
    if (!queue.failed.exchange(true)) queue.failure = std::current_exception();
  }
}

}  // namespace

void share_threads(std::uintptr_t gomp_parallel) { parallel = reinterpret_cast<Parallel>(gomp_parallel); }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Variant& variant : variants()) names.push_back(variant.name);
  return names;
}

void prefer_huge_pages([[maybe_unused]] std::uintptr_t address, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  constexpr std::uintptr_t kHugePage = 2 << 20;
  const std::uintptr_t start = (address + kHugePage - 1) & -kHugePage, stop = (address + bytes) & -kHugePage;
  if (start < stop) madvise(reinterpret_cast<void*>(start), stop - start, MADV_HUGEPAGE);
#endif
}

Runtime::Runtime(const std::string& instruction_set, int threads) : threads_(std::max(threads, 1)) {
  const auto chosen = std::find_if(variants().begin(), variants().end(),
                                   [&](const Variant& variant) { return instruction_set == variant.name; });
  if (chosen == variants().end()) throw std::invalid_argument("This CPU cannot run " + instruction_set);
  float_kernels_ = chosen->float_kernels;
  double_kernels_ = chosen->double_kernels;
}

void Runtime::run(Index count, const std::function<void(Index)>& task) const {
  // Long runs of neighbouring tasks suit the prefetcher; several runs a thread even out a busy core.
  Queue queue{task, count, std::max<Index>(1, count / (16 * threads_))};
  // All threads or one: libgomp ends the spare threads of a smaller team, and torch would start them again.
  if (const Parallel team = parallel; team && count > 1 && threads_ > 1) {
    team(drain, &queue, threads_, 0);
  } else {
    drain(&queue);
  }
  if (queue.failure) std::rethrow_exception(queue.failure);
}

}  // namespace wgpnn
