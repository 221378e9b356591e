#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "measure/protocol.h"
#include "runner/sdk/process_meter.h"
#include "runner/sdk/workload.h"

namespace ridgeline {

// What cases are measured with.
struct Bench {
  Workload& workload;
  Meter& meter;
  std::function<void(const protocol::Event&)> emit;
  // Reads the CPU's counters around some work. Null where the work is not the CPU's.
  std::function<Counters(const std::function<void()>&)> count;
};

// A workload's cases, which run when they are told to. Only one case's buffers exist at a time. A
// case that throws is emitted as Ended, unless it has lost the engine: that is thrown.
class PreparedCases {
 public:
  PreparedCases(const Sampling& sampling, Bench bench);

  // Nothing if the case has failed.
  std::optional<protocol::Sampled> TakeTurn(const protocol::Turn& turn);
  void Conclude(const protocol::Conclude& request);

 private:
  struct Case {
    Evidence evidence;
    bool checked = false;
    // The machine's time in suspends when it was warmed up. One that has just woken is cold.
    std::optional<double> warmed_at;
    double run_seconds = 0;
  };

  // Returns whether `work` succeeded. Otherwise the case has ended.
  bool Attempt(size_t index, const std::function<void()>& work);
  void End(protocol::Ended ended);
  void Start(size_t index, bool anew);
  void FreeBuffers();
  bool HasSlept(double since) const;
  double TimeRun();
  void RunFor(double seconds);
  protocol::Sampled TimeRuns(const protocol::Turn& turn);
  void RunEnergyWindow(double seconds);
  Profile TraceTypicalRun();
  Counters CountRuns();

  Sampling sampling_;
  Bench bench_;
  Meter& meter_;
  std::vector<Case> cases_;
  std::unique_ptr<Runnable> started_;
  size_t started_index_ = 0;
  double start_seconds_ = 0;
};

// Describes the exception being handled. One that no engine has explained, such as Vulkan's for a
// lost device, loses the engine.
protocol::Failed CurrentFailure();

}  // namespace ridgeline
