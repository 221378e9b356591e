#pragma once

#include <gmock/gmock.h>

#include "common/system/log.h"
#include "coordinator/scheduling/coordinator.h"
#include "coordinator/sweep/sweep_file.h"
#include "tests/support/fake_clock.h"
#include "tests/support/files.h"
#include "tests/support/fleet.h"

namespace ridgeline {

inline const std::string kSweep = "models: gpt2\nsequence_lengths: 16\nbatch_sizes: [1, 2]\n";

// A coordinator on a real database, called directly, with a clock that the test moves.
class SchedulingFixture : public ::testing::Test {
 protected:
  SchedulingFixture() {
    SetLogThreshold(Severity::kError);
    Restart();
  }

  void Restart(bool embedded = false) {
    coordinator_.reset();
    store_ = *storage::Store::Open(folder_.path() / "results.db");
    coordinator_ =
        std::make_unique<Coordinator>(clock_, *store_, SchedulingOptions{.embedded = embedded});
    ASSERT_TRUE(coordinator_->TakeOver().ok());
  }

  void Connect(const std::string& name, const std::string& kind = "cpu") {
    ASSERT_TRUE(coordinator_->Register(Registration(name, kind)).ok());
    ASSERT_TRUE(coordinator_->Tick().ok());
  }

  absl::StatusOr<v1::SweepStatus> Submit(const std::string& text, const std::string& key = "",
                                         std::optional<double> deadline_seconds = {}) {
    v1::SubmitSweepRequest request;
    request.set_file_name("s.yaml");
    request.set_file_text(text);
    request.set_idempotency_key(key);
    if (deadline_seconds) request.set_deadline_seconds(*deadline_seconds);
    return coordinator_->Submit(request, *ParseSweep(text, request.file_name()));
  }

  template <typename Request>
  static Request From(const std::string& agent) {
    return RequestFrom<Request>(Registration(agent).agent());
  }

  template <typename Request>
  static Request About(const std::string& sweep) {
    Request request;
    request.set_sweep(sweep);
    return request;
  }

  v1::Lease Acquire(const std::string& agent, const std::string& device_id = "") {
    auto request = From<v1::AcquireLeaseRequest>(agent);
    if (!device_id.empty()) request.add_device_ids(device_id);
    return coordinator_->Acquire(request)->lease();
  }

  absl::Status Renew(const v1::Lease& lease, const std::string& agent) {
    auto request = From<v1::RenewLeaseRequest>(agent);
    request.set_lease_id(lease.lease_id());
    return coordinator_->Renew(request);
  }

  absl::Status Release(const v1::Lease& lease, const std::string& agent) {
    auto request = From<v1::ReleaseLeaseRequest>(agent);
    request.set_lease_id(lease.lease_id());
    return coordinator_->Release(request);
  }

  absl::Status Report(const v1::Lease& lease, int index, const std::string& key = "key",
                      double latency_s = 0.5) {
    v1::ReportResultRequest request = ReportFor(lease, index, key, latency_s);
    request.mutable_result()->MergeFrom(extra_);
    return coordinator_->Report(request);
  }

  void Pass(absl::Duration time) {
    for (; time > absl::ZeroDuration(); time -= absl::Seconds(1)) {
      clock_.Advance(absl::Seconds(1));
      ASSERT_TRUE(coordinator_->Tick().ok());
    }
  }

  std::vector<std::string> Results(const std::string& expression) {
    storage::Database db(folder_.path() / "results.db");
    return db.All("SELECT " + expression + " FROM results ORDER BY 1", {},
                  [](const storage::Row& row) { return row.Text(0); });
  }

  v1::SweepStatus Status(const std::string& sweep = "s") { return *coordinator_->Status(sweep); }

  TempFolder folder_;
  FakeClock clock_;
  v1::Result extra_;  // Added to each result.
  std::unique_ptr<storage::Store> store_;
  std::unique_ptr<Coordinator> coordinator_;
};

}  // namespace ridgeline
