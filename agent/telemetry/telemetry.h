#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "agent/telemetry/conditions.h"
#include "agent/telemetry/gpu_watch.h"
#include "common/system/clock.h"
#include "platform/machine/rapl.h"

namespace ridgeline {

// Watches the host and the device for one set-up. It reads the host only between turns, never
// on a timer, so that it takes no core from a timed run. Cases are known by their index.
class Telemetry {
 public:
  // The device that the cases run on.
  struct Device {
    std::string kind;
    std::unique_ptr<GpuSensor> sensor;  // Null if it has none.
  };

  // `files` and `clock` must outlive it. `cpus` are the agent's.
  Telemetry(const SystemFiles& files, std::vector<int> cpus, Runners runners, const Clock& clock,
            Device device);

  // Call it between turns, if a process has come or gone.
  void SetRunners(const Runners& runners);

  // During a case's turn, call Poll at its start and then at least this often.
  absl::Duration PollEvery() const;
  void Poll(size_t index);

  // How long an energy window should be. 0 if energy cannot be read here.
  double EnergyWindowSeconds() const;
  void OpenEnergyWindow();
  // The runner's runs since the opening took `seconds`, and handled `tokens`.
  std::optional<v1::Energy> CloseEnergyWindow(double seconds, int64_t tokens);

  // What happened in a pause before a turn, such as a cooldown, counts for no case.
  void BeginTurn();
  void NoteTurn(size_t index);
  // Writes the case's conditions and flags.
  void Conclude(size_t index, v1::Result& result);

  // Whether other load was in the way since the last turn, or the start.
  bool WasContended();

 private:
  bool OnCpu() const { return !kind_.ends_with("-gpu"); }
  double SpareCores() const;
  void StartAfresh();
  void Read();

  const SystemFiles& files_;
  std::vector<int> cpus_;
  Runners runners_;
  const Clock& clock_;

  std::string kind_;
  std::optional<GpuWatch> gpu_;
  HostReading reading_;
  absl::Duration read_at_;
  absl::Duration turn_ended_at_;
  bool after_pause_ = false;
  std::set<size_t> turns_since_reading_;
  std::map<size_t, Conditions> conditions_;
  double best_clock_mhz_ = 0;

  std::vector<RaplCounter> window_start_;
  absl::Duration window_opened_at_;
};

}  // namespace ridgeline
