#include "agent/service/result_sender.h"

#include "agent/runners/ending.h"
#include "common/rpc/channel.h"
#include "common/system/log.h"
#include "common/text/text.h"

namespace ridgeline {
namespace {

constexpr int kMostOddFailures = 5;

// Someone must mend these at the coordinator, and the result is as good afterwards.
bool CanWait(const absl::Status& status) {
  return IsTransient(status) || absl::IsUnauthenticated(status) ||
         absl::IsPermissionDenied(status) || absl::IsDataLoss(status) ||
         absl::IsUnimplemented(status);
}

bool IsStale(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) || absl::IsNotFound(status);
}

}  // namespace

ResultSender::ResultSender(Spool spool, Send send, absl::Duration retry_after)
    : spool_(std::move(spool)), send_(std::move(send)), retry_after_(retry_after) {
  for (Spool::Entry& entry : spool_.Recover()) unsent_.push_back(std::move(entry));
  added_ = std::ssize(unsent_);
  if (added_ > 0) LogInfo("the spool holds ", Counted(added_, "result"), " to send");
  sender_ = std::jthread([this](std::stop_token stop) { SendAll(stop); });
  writer_ = std::jthread([this](std::stop_token stop) { WriteAll(stop); });
}

ResultSender::~ResultSender() = default;

void ResultSender::Add(v1::ReportResultRequest report) {
  const std::scoped_lock lock(mutex_);
  unwritten_.push_back(std::move(report));
  ++added_;
  changed_.notify_all();
}

absl::Status ResultSender::Flush(absl::Duration timeout, std::stop_token stop) {
  std::unique_lock lock(mutex_);
  const int64_t wanted = added_;
  const int64_t failures = failures_;
  changed_.wait_for(lock, stop, absl::ToChronoNanoseconds(timeout),
                    [&] { return settled_ >= wanted || failures_ != failures; });
  if (settled_ >= wanted) return absl::OkStatus();
  return failures_ != failures ? last_failure_
                               : absl::DeadlineExceededError("a result is still on its way");
}

void ResultSender::WriteAll(std::stop_token stop) {
  std::unique_lock lock(mutex_);
  // After a stop, this goes on until all are written.
  while (changed_.wait(lock, stop, [&] { return !unwritten_.empty(); })) {
    v1::ReportResultRequest report = std::move(unwritten_.front());
    unwritten_.pop_front();
    lock.unlock();
    const absl::StatusOr<std::filesystem::path> file = spool_.Add(report);
    if (!file.ok())
      LogWarning(file.status().message(), "; the result is held in memory until it is sent");
    lock.lock();
    unsent_.push_back({file.value_or(""), std::move(report)});
    changed_.notify_all();
  }
}

void ResultSender::SendAll(std::stop_token stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !unsent_.empty(); }) && !stop.stop_requested()) {
    Spool::Entry& entry = unsent_.front();  // Adding to a deque does not move it.
    lock.unlock();
    const absl::Status status = Deliver(entry.report, stop);
    if (status.ok()) Spool::Remove(entry.file);
    lock.lock();
    if (status.ok()) {
      unsent_.pop_front();
      ++settled_;
      odd_failures_ = 0;
    } else {
      ++failures_;
      last_failure_ = status;
    }
    changed_.notify_all();
    if (!status.ok())
      changed_.wait_for(lock, stop, absl::ToChronoNanoseconds(retry_after_), [] { return false; });
  }
}

absl::Status ResultSender::Deliver(const v1::ReportResultRequest& report, std::stop_token stop) {
  absl::Status status = send_(report, stop);
  if (status.ok() || CanWait(status)) return status;
  if (IsStale(status)) {
    LogInfo("dropped a result: ", status.message());
    return absl::OkStatus();
  }
  if (!absl::IsInvalidArgument(status) && ++odd_failures_ < kMostOddFailures)
    return absl::UnavailableError(status.message());

  // The coordinator will never take this result, so the case fails instead of being run for ever.
  const std::string error = absl::StrCat("the coordinator refused the result: ", status.message());
  LogWarning(error);
  odd_failures_ = 0;
  v1::ReportResultRequest failure = report;
  *failure.mutable_result() = EndedWith({}, absl::InternalError(error));
  status = send_(failure, stop);
  if (status.ok() || IsStale(status) || absl::IsInvalidArgument(status)) return absl::OkStatus();
  // It takes nothing at all just now, so the result itself may still be good.
  return CanWait(status) ? status : absl::UnavailableError(status.message());
}

}  // namespace ridgeline
