#include "runner/cpu/team.h"

#include <immintrin.h>
#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>
#include <vector>

namespace ridgeline::cpu {
namespace {

struct Matrix {
  const char* data = nullptr;
  int64_t panel_bytes = 0;
  int64_t panels = 0;
};

// One thread's waiting.
class Waiter {
 public:
  // At the start of the run that SharedRuns will deal it.
  void AimAt(const Matrix& next) {
    if (std::exchange(aim_, next.data) == next.data) return;
    const auto start_of = [&](int64_t thread) {
      return next.data + next.panels * thread / omp_get_num_threads() * next.panel_bytes;
    };
    at_ = start_of(omp_get_thread_num());
    left_ = std::min(start_of(omp_get_thread_num() + 1) - at_, kMostBytes);
  }

  void Await(const std::atomic<int64_t>& count, int64_t wanted) {
    for (int64_t spins = 0; count.load(std::memory_order_acquire) != wanted; ++spins) {
      if (left_ >= kBurstBytes) {
        for (int64_t line = 0; line < kBurstBytes; line += 64) __builtin_prefetch(at_ + line, 0, 2);
        at_ += kBurstBytes;
        left_ -= kBurstBytes;
      } else if (spins < kSpinsBeforeYielding) {
        _mm_pause();
      } else {
        sched_yield();
      }
    }
  }

 private:
  static constexpr int64_t kMostBytes = 256 << 10;  // They wait in the second-level cache.
  static constexpr int64_t kBurstBytes = 256;
  static constexpr int64_t kSpinsBeforeYielding = 1 << 11;

  const char* aim_ = nullptr;
  const char* at_ = nullptr;
  int64_t left_ = 0;
};

class Team {
 public:
  // `order` has the matrices of the last pass, and gets those of this one.
  explicit Team(std::vector<Matrix>& order) : order_(order), done_(omp_get_max_threads()) {}

  // By the first thread. A job with nothing to call dismisses the others.
  void Post(Job job) {
    const Matrix next = position_ < order_.size() ? order_[position_] : Matrix();
    post_.job = job;
    post_.next = next;
    post_.number.store(++jobs_, std::memory_order_release);
    if (job.call == nullptr) return;
    job.call(job.closure);
    leader_.AimAt(next);
    for (int i = 1; i < omp_get_num_threads(); ++i) leader_.Await(done_[i].number, jobs_);
  }

  // By each of the others.
  void Follow() {
    Waiter waiter;
    std::atomic<int64_t>& done = done_[omp_get_thread_num()].number;
    for (int64_t number = 1;; ++number) {
      waiter.Await(post_.number, number);
      if (post_.job.call == nullptr) return;
      post_.job.call(post_.job.closure);
      waiter.AimAt(post_.next);
      done.store(number, std::memory_order_release);
    }
  }

  void Note(const Matrix& matrix) {
    order_.resize(std::max(order_.size(), position_ + 1));
    order_[position_++] = matrix;
  }

 private:
  struct alignas(128) Done {  // Neighbouring cache lines are fetched in pairs.
    std::atomic<int64_t> number = 0;
  };

  struct alignas(128) {
    std::atomic<int64_t> number = 0;
    Job job;
    Matrix next;
  } post_;
  std::vector<Matrix>& order_;
  std::vector<Done> done_;
  size_t position_ = 0;
  int64_t jobs_ = 0;
  Waiter leader_;
};

Team* standing_team = nullptr;

}  // namespace

void RunJob(Job job, bool is_shared) {
  if (is_shared && standing_team != nullptr) return standing_team->Post(job);
#pragma omp parallel if (is_shared)
  job.call(job.closure);
}

void WithStandingTeam(const std::function<void()>& pass) {
  static std::vector<Matrix> order;
  Team team(order);
  std::exception_ptr failure;
  standing_team = &team;
#pragma omp parallel
  if (omp_get_thread_num() > 0) {
    team.Follow();
  } else {
    try {
      pass();
    } catch (...) {
      failure = std::current_exception();
    }
    team.Post({});
  }
  standing_team = nullptr;
  if (failure) std::rethrow_exception(failure);
}

void NoteWeights(const Panels& weights) {
  if (standing_team != nullptr)
    standing_team->Note(
        {weights.data, weights.panel_bytes, (weights.out + kPanelWidth - 1) / kPanelWidth});
}

}  // namespace ridgeline::cpu
