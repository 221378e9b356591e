#pragma once

#include "coordinator/tasks/tune.h"
#include "coordinator/tuning/start_command.h"

namespace ridgeline {

inline constexpr int64_t kMostTunedUsers = 1024;

// What `tune` has found on one device.
struct TuneAnswer {
  std::map<std::string, Cell> cells;  // By column.
  std::vector<std::string> findings;  // Safe to print.
};

// The tuning of one device: its clock, and the sweeps that it runs.
class TuneJob {
 public:
  // All must outlive it. Its time starts now.
  TuneJob(SweepSession& session, const TuneOptions& options, const Target::Model& model,
          const v1::Device& device, double seconds);

  // Runs the options' work with `lines` besides, and cancels it once `until` seconds are spent. It
  // gives no rows if they are spent already.
  absl::StatusOr<Rows> Run(const std::string& lines, double until, const std::string& activity);

  // The cells that say what ran, and the command that starts it.
  TuneAnswer AnswerFrom(const ResultRow& row) const;

  double SecondsSpent() const;
  // Of one sequence, as it is to be served.
  int64_t context() const;

  SweepSession& session;
  const TuneOptions& options;
  const Target::Model& model;
  const v1::Device& device;
  const v1::Engine offer;  // Empty for the built-in engine.
  const double seconds;
  std::vector<std::string> caveats;  // They follow the findings.

 private:
  const absl::Duration start_;
};

int64_t PositionsOfTrials(const TuneOptions& options);

// The lines of a sweep for the options' model and work, on these devices.
std::string SweepLines(const TuneOptions& options, const Target::Model& model,
                       const std::vector<std::string>& devices);

absl::StatusOr<TuneAnswer> TuneSettings(TuneJob& job);
absl::StatusOr<TuneAnswer> TuneUsers(TuneJob& job);

}  // namespace ridgeline
