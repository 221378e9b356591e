#include "coordinator/service/sweep_watchers.h"

#include <atomic>

#include "common/rpc/channel.h"
#include "coordinator/service/commit_queue.h"
#include "storage/sweeps.h"

namespace ridgeline {
namespace {

constexpr size_t kMostWatchers = 2000;
constexpr absl::Duration kBetweenStatuses = absl::Seconds(1);
// A busy coordinator commits far more often than its sweeps need looking at.
constexpr absl::Duration kBetweenLooks = absl::Milliseconds(10);

}  // namespace

class SweepWatchers::Watcher : public Reactor {
 public:
  Watcher(std::string sweep, std::function<absl::Status()> confirm)
      : sweep(std::move(sweep)), confirm(std::move(confirm)) {}

  void OnWriteDone(bool ok) override {
    if (writing && !ok) gone = true;  // Reading it also orders this after the write's start.
    writing = false;
  }
  void OnCancel() override { gone = true; }
  void OnDone() override { delete this; }

  std::string sweep;
  std::function<absl::Status()> confirm;
  v1::WatchSweepResponse response;
  absl::Duration due = -absl::InfiniteDuration();
  std::atomic<bool> writing = false;
  std::atomic<bool> gone = false;
};

// What one pass over the watchers has read.
struct SweepWatchers::Look {
  absl::Duration now = SystemClock().Monotonic();
  std::map<int64_t, bool> ended;
  std::map<std::string, absl::StatusOr<v1::SweepStatus>> statuses;
};

SweepWatchers::SweepWatchers(const Coordinator& coordinator, std::function<std::string()> trouble)
    : coordinator_(coordinator),
      trouble_(std::move(trouble)),
      thread_([this] { ServeUntilStopped(); }) {}

SweepWatchers::Reactor* SweepWatchers::Watch(const std::string& sweep,
                                             std::function<absl::Status()> confirm) {
  auto* const watcher = new Watcher(sweep, std::move(confirm));
  const std::scoped_lock lock(mutex_);
  if (stopping_ || count_ >= kMostWatchers) {
    watcher->Finish(ToGrpc(stopping_ ? StoppingError()
                                     : absl::ResourceExhaustedError(
                                           "too many commands are watching sweeps; try again")));
  } else {
    arrived_.push_back(watcher);
    ++count_;
    has_news_ = true;
    nudged_.notify_one();
  }
  return watcher;
}

bool SweepWatchers::Serve(Watcher& watcher, Look& look) const {
  const auto finish = [&](const absl::Status& status) {
    watcher.Finish(ToGrpc(status));
    return true;
  };
  if (watcher.writing) return false;
  if (watcher.gone) return finish(absl::CancelledError("the caller has hung up"));
  if (look.now < watcher.due) {
    const int64_t id = watcher.response.status().sweep_id();
    if (!look.ended.contains(id)) {
      const auto has_ended = [&](storage::Database& db) -> absl::StatusOr<bool> {
        const auto sweep = storage::FindSweep(db, id);
        return !sweep || !sweep->finished_at.empty();
      };
      look.ended[id] = coordinator_.store().Read(has_ended).value_or(true);
    }
    if (!look.ended[id]) return false;
  }
  if (const absl::Status allowed = watcher.confirm(); !allowed.ok()) return finish(allowed);
  if (!look.statuses.contains(watcher.sweep))
    look.statuses[watcher.sweep] = coordinator_.Status(watcher.sweep);
  const absl::StatusOr<v1::SweepStatus>& latest = look.statuses[watcher.sweep];
  if (!latest.ok()) return finish(latest.status());

  v1::SweepStatus& status = *watcher.response.mutable_status() = *latest;
  if (const std::string trouble = trouble_(); !trouble.empty()) {
    status.add_activities("cannot store results: " + trouble);
    status.mutable_activities()->SwapElements(0, status.activities_size() - 1);
  }
  if (status.has_finished_at()) {
    watcher.StartWriteAndFinish(&watcher.response, {}, grpc::Status::OK);
    return true;
  }
  watcher.sweep = std::to_string(status.sweep_id());  // A newer sweep may take the name meanwhile.
  // On the same beat for all, so that they share one reading.
  watcher.due = absl::Floor(look.now, kBetweenStatuses) + kBetweenStatuses;
  watcher.writing = true;
  watcher.StartWrite(&watcher.response);
  return false;
}

void SweepWatchers::ServeUntilStopped() {
  std::list<Watcher*> watchers;
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    watchers.splice(watchers.end(), arrived_);
    has_news_ = false;
    lock.unlock();
    Look look;
    const size_t ended =
        watchers.remove_if([&](Watcher* watcher) { return Serve(*watcher, look); });
    if (!watchers.empty()) SystemClock().Sleep(kBetweenLooks, {});
    lock.lock();
    count_ -= ended;
    nudged_.wait_for(lock, absl::ToChronoNanoseconds(kBetweenStatuses / 4),
                     [&] { return has_news_ || stopping_; });
  }
  watchers.splice(watchers.end(), arrived_);
  for (Watcher* watcher : watchers) watcher->Finish(ToGrpc(StoppingError()));
}

void SweepWatchers::Nudge() {
  const std::scoped_lock lock(mutex_);
  if (count_ == 0) return;
  has_news_ = true;
  nudged_.notify_one();
}

void SweepWatchers::Stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  nudged_.notify_one();
  if (thread_.joinable()) thread_.join();
}

}  // namespace ridgeline
