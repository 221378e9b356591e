#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include "agent/runners/lease_listener.h"
#include "agent/runners/live_runner.h"
#include "agent/telemetry/telemetry.h"

namespace ridgeline {

// One set-up, whose runner has its cases prepared. What it refers to must outlive them.
struct Contender {
  LiveRunner& runner;
  Telemetry& telemetry;
  LeaseListener& listener;
  std::vector<v1::Attempt> attempts;  // In the order in which they were prepared.
  v1::Result base;                    // Every result starts as a copy.
  int threads = 0;
  double energy_window_seconds = 0;
  bool renews_buffers = true;  // A server keeps its own, and would only read a new prompt.
  // What the device gives just now, of the ceilings that matter to a case. Null for none.
  std::function<std::optional<v1::Moment>(const v1::Work&, const v1::Result&)> probe_ceilings;
  // Comes before each turn, and gives whether it changed the limit. Null if no set-up has one.
  std::function<absl::StatusOr<bool>()> set_power_limit;
  // The cases that ran out of memory beside other runners. They get no result.
  std::vector<v1::Attempt> crowded_out;
};

// What all turns of a lease share.
struct TurnContext {
  const v1::Method& method;
  Clock& clock;
  std::stop_token stop;
  // The lease's live processes.
  std::function<Runners()> runners;
  std::function<void()> after_each_work = [] {};
};

// Gathers one case's turns into its result, and reports that when the case ends.
//
// Its timeout counts only its own turns. A timeout or a crash is charged to the case whose turn it
// is. The runner's other cases get no result, so that the coordinator queues them again.
class LiveCase {
 public:
  // Both must outlive it.
  LiveCase(Contender& contender, size_t index, const TurnContext& context);

  bool CanGoOn() const;

  struct Taken {
    std::vector<Sample> samples;
    double seconds = 0;
  };
  // With no runs, the case is only checked and warmed up. Nothing if it cannot go on.
  std::optional<Taken> TakeTurn(int64_t round, int64_t runs, bool renews);
  // Sets the samples since the last call beside the ceilings of this moment.
  void ProbeCeilings();
  void Conclude();

  // The whole of a case of the serve phase, which has no turns.
  void Serve();

  void SetProgress(double progress) { contender_.listener.SetProgress(attempt(), progress); }
  void SetTurnGroup(const std::string& group) { result_.set_turn_group(group); }
  const v1::Attempt& attempt() const { return contender_.attempts[index_]; }
  double run_seconds() const { return run_seconds_; }

 private:
  // Gives how long the device must then run before it is timed. Nothing if that ends the case.
  std::optional<double> SetPowerLimit();
  // Calls `ask` with a Waiting, as one of the case's turns. An error ends the case.
  template <typename Ask>
  auto InItsTurn(const Ask& ask);
  void Hear(const protocol::Event& event);
  void Add(const protocol::Sampled& sampled);
  void Add(const protocol::Served& served);
  void Complete(const protocol::Ended& ended);
  void End(const absl::Status& outcome);

  Contender& contender_;
  size_t index_;
  const TurnContext& context_;
  v1::Result result_;
  absl::Duration elapsed_;
  double run_seconds_ = 0;
  double cpu_seconds_ = 0;  // Both during timed runs.
  double wall_seconds_ = 0;
  std::vector<double> unprobed_;  // Latencies.
  bool ended_ = false;
};

}  // namespace ridgeline
