#pragma once

#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

#include <map>
#include <set>
#include <string>

#include "ridgeline/v1/agent.pb.h"

namespace ridgeline {

inline constexpr int kLeaseTime = 8;  // In seconds, as `awake` is.

// Keeps its own account of which attempts may still report, from the committed answers alone.
class Referee {
 public:
  void Granted(const v1::Lease& lease, bool shared, int awake) {
    heard_at_[lease.lease_id()] = awake;
    for (const v1::Side& side : lease.sides()) {
      for (const v1::Attempt& attempt : side.attempts()) {
        const std::string job =
            absl::StrCat(lease.sweep_id(), " ", shared ? "" : lease.device_id(), " ",
                         side.setup().kernels(), " ", attempt.work().batch_size());
        EXPECT_FALSE(good_jobs_.contains(job)) << job << " was lent again after a good result";
        if (attempts_.emplace(attempt.token(), Attempt{job, lease.lease_id(), lease.sweep_id()})
                .second)
          newest_[job] = attempt.token();
      }
    }
  }

  void Renewed(const std::string& lease_id, int awake) {
    ExpectLive(lease_id, awake);
    heard_at_[lease_id] = awake;
  }

  void Ended(const std::string& lease_id) { ended_.insert(lease_id); }

  void Cancelled(int64_t sweep_id) {
    for (const auto& [token, attempt] : attempts_) {
      if (attempt.sweep_id == sweep_id) Ended(attempt.lease_id);
    }
  }

  // A restart gives each live lease its whole time.
  void Restarted(int awake) { ProlongLiveLeases(awake, 0); }

  void Accepted(const v1::ReportResultRequest& report, int awake) {
    if (!reported_.insert(report.attempt_token()).second) return;
    const Attempt& attempt = attempts_.at(report.attempt_token());
    EXPECT_EQ(newest_.at(attempt.job), report.attempt_token())
        << "a superseded attempt was accepted";
    Renewed(attempt.lease_id, awake);
    if (report.result().status() != "ok") return;
    good_jobs_.insert(attempt.job);
    acknowledged.insert(report.result().samples(0).latency_s());
  }

  // A call whose transaction failed may still have kept its lease alive, or left it to be adopted.
  void DoubtDeadlines(int awake) { ProlongLiveLeases(awake, 10); }

  std::multiset<double> acknowledged;  // Each good result has a latency of its own.

 private:
  struct Attempt {
    std::string job;
    std::string lease_id;
    int64_t sweep_id;
  };

  // Expiry waits for the next tick.
  static constexpr int kLongestSilence = kLeaseTime + 2;

  void ProlongLiveLeases(int awake, int grace) {
    for (auto& [lease_id, heard_at] : heard_at_) {
      if (awake - heard_at <= kLongestSilence) heard_at = awake + grace;
    }
  }

  void ExpectLive(const std::string& lease_id, int awake) const {
    EXPECT_FALSE(ended_.contains(lease_id)) << "a lease that had ended was honoured";
    EXPECT_LE(awake - heard_at_.at(lease_id), kLongestSilence) << "a lease outlived its time";
  }

  std::map<std::string, Attempt> attempts_;    // By token.
  std::map<std::string, std::string> newest_;  // Tokens, by job.
  std::map<std::string, int> heard_at_;
  std::set<std::string> ended_;
  std::set<std::string> reported_;
  std::set<std::string> good_jobs_;
};

}  // namespace ridgeline
