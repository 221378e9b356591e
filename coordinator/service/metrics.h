#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <memory>
#include <string>

namespace ridgeline {

class Coordinator;

// What /metrics shows. Thread-safe.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void NoteCommit(absl::Duration took, const absl::Status& outcome);
  void NoteAgentCall(const char* method, const absl::Status& outcome);
  void NoteRefusal(const absl::Status& refusal);

  // In Prometheus's text format, with the fleet and the sweeps as they stand now.
  absl::StatusOr<std::string> Text(const Coordinator& coordinator) const;

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace ridgeline
