#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "coordinator/scheduling/fleet.h"
#include "coordinator/scheduling/lease_scheduler.h"
#include "coordinator/scheduling/sweep_scheduler.h"

namespace ridgeline {

// Wakes the calls that wait for the queue to change. Thread-safe.
class ChangeSignal {
 public:
  // Read this before looking at the queue, and pass it to Wait, so that no change is missed.
  uint64_t version() const {
    const std::scoped_lock lock(mutex_);
    return version_;
  }

  void Notify() {
    const std::scoped_lock lock(mutex_);
    ++version_;
    changed_.notify_all();
  }

  // Makes every Wait return false from now on.
  void Close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

  // Returns after a change, or after `timeout`.
  bool Wait(uint64_t seen, absl::Duration timeout) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, absl::ToChronoNanoseconds(timeout),
                      [&] { return closed_ || version_ != seen; });
    return !closed_;
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t version_ = 0;
  bool closed_ = false;
};

// The parts that the two services hand their calls to.
struct Coordinator {
  // `time` and `database` must outlive it.
  Coordinator(const Clock& time, storage::Store& database, const LeaseOptions& options)
      : clock(time),
        store(database),
        fleet(clock, store),
        leases(clock, store, options),
        sweeps(clock, store, fleet, leases, options.embedded) {}

  const Clock& clock;
  storage::Store& store;
  Fleet fleet;
  LeaseScheduler leases;
  SweepScheduler sweeps;
  ChangeSignal changes;
};

}  // namespace ridgeline
