#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "agent/service/spool.h"

namespace ridgeline {

// Writes each result to the spool, and then sends it until the coordinator takes it or rules it
// out. Each has a thread, so that measuring waits for neither the disk nor the network, and the
// disk not for the network. Thread-safe.
class ResultSender {
 public:
  using Send = std::function<absl::Status(const v1::ReportResultRequest&, std::stop_token)>;

  // Starts with what the spool holds.
  ResultSender(Spool spool, Send send, absl::Duration retry_after = absl::Milliseconds(500));
  // Whatever has not been sent is in the spool afterwards.
  ~ResultSender();

  // Never blocks.
  void Add(v1::ReportResultRequest report);

  // Waits until all that was added so far is settled. It returns the error of the first try that
  // fails meanwhile, though the sender goes on trying.
  absl::Status Flush(absl::Duration timeout, std::stop_token stop);

 private:
  void WriteAll(std::stop_token stop);
  void SendAll(std::stop_token stop);
  // An error means that it should be tried again.
  absl::Status Deliver(const v1::ReportResultRequest& report, std::stop_token stop);

  Spool spool_;
  Send send_;
  absl::Duration retry_after_;
  int odd_failures_ = 0;  // Of the result that is being sent.

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<v1::ReportResultRequest> unwritten_;
  std::deque<Spool::Entry> unsent_;
  int64_t added_ = 0;
  int64_t settled_ = 0;
  int64_t failures_ = 0;
  absl::Status last_failure_;

  std::jthread sender_;
  std::jthread writer_;
};

}  // namespace ridgeline
