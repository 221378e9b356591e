#pragma once

#include <omp.h>

#include <atomic>
#include <cstdint>
#include <vector>

namespace ridgeline::cpu {

// Deals numbered tasks to OpenMP's threads. Each gets one long run, along which it can fetch ahead,
// and then takes from the ends of the others' runs, since cores seldom keep the same pace.
class alignas(128) SharedRuns {
 public:
  // Before the parallel region.
  void Deal(int64_t tasks) {
    const int64_t threads = omp_get_max_threads();
    if (std::ssize(runs_) != threads) runs_ = std::vector<Run>(threads);
    for (int64_t i = 0; i < threads; ++i) {
      runs_[i].left.store({static_cast<int32_t>(tasks * i / threads),
                           static_cast<int32_t>(tasks * (i + 1) / threads)},
                          std::memory_order_relaxed);
    }
  }

  // By every thread of the region, however few it has.
  void Work(const auto& task) {
    for (size_t i = 0; i < runs_.size(); ++i) {
      std::atomic<Span>& left = runs_[(omp_get_thread_num() + i) % runs_.size()].left;
      for (Span seen = left.load(); seen.first < seen.end;) {
        const Span rest = i == 0 ? Span{seen.first + 1, seen.end} : Span{seen.first, seen.end - 1};
        if (!left.compare_exchange_weak(seen, rest)) continue;
        task(i == 0 ? seen.first : rest.end);
        seen = rest;
      }
    }
  }

 private:
  struct alignas(8) Span {
    int32_t first;
    int32_t end;
  };
  struct alignas(128) Run {  // Neighbouring cache lines are fetched in pairs.
    std::atomic<Span> left;
  };

  std::vector<Run> runs_;
};

}  // namespace ridgeline::cpu
