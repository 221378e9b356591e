#include "coordinator/service/commit_queue.h"

#include <future>

namespace ridgeline {
namespace {

constexpr size_t kMostWaiting = 10'000;
// In one group. They bound how long a prompt call waits for the commit under way.
constexpr size_t kMostPrompt = 256;
constexpr size_t kMostBulk = 20;
// Once results pile up, catching up matters more, and larger groups need fewer commits.
constexpr size_t kBacklog = 500;
constexpr size_t kMostBulkInBacklog = 64;

}  // namespace

absl::Status StoppingError() { return absl::UnavailableError("the coordinator is stopping"); }

CommitQueue::CommitQueue(Coordinator& coordinator, Observer observer)
    : coordinator_(coordinator), observer_(std::move(observer)) {
  thread_ = std::thread([this] {
    for (std::vector<Call> group = NextGroup(); !group.empty(); group = NextGroup()) Commit(group);
  });
}

std::vector<CommitQueue::Call> CommitQueue::NextGroup() {
  std::unique_lock lock(mutex_);
  posted_.wait(lock, [&] { return stopping_ || !prompt_.empty() || !bulk_.empty(); });
  const size_t most_bulk = bulk_.size() > kBacklog ? kMostBulkInBacklog : kMostBulk;
  std::vector<Call> group;
  for (const auto& [calls, most] :
       {std::pair(&prompt_, kMostPrompt), std::pair(&bulk_, most_bulk)}) {
    const auto end = calls->begin() + std::min(calls->size(), most);
    std::move(calls->begin(), end, std::back_inserter(group));
    calls->erase(calls->begin(), end);
  }
  return group;
}

void CommitQueue::Commit(std::vector<Call>& group) {
  const absl::Duration start = SystemClock().Monotonic();
  const absl::Status committed = coordinator_.Together([&] {
    for (Call& call : group) call.outcome = call.work();
    return absl::OkStatus();
  });
  const absl::Duration took = SystemClock().Monotonic() - start;
  // Even a refusal may rest on a change that was not kept.
  for (const Call& call : group) call.done(committed.ok() ? call.outcome : committed);
  observer_(took, committed);
}

void CommitQueue::Post(Work work, Done done, Urgency urgency) {
  std::deque<Call>& calls = urgency == Urgency::kBulk ? bulk_ : prompt_;
  std::unique_lock lock(mutex_);
  if (stopping_ || calls.size() >= kMostWaiting) {
    const bool stopping = stopping_;
    lock.unlock();
    return done(stopping ? StoppingError()
                         : absl::UnavailableError("the coordinator is overloaded; try again"));
  }
  calls.push_back({std::move(work), std::move(done)});
  posted_.notify_one();
}

absl::Status CommitQueue::Run(Work work) {
  const auto outcome = std::make_shared<std::promise<absl::Status>>();
  Post(std::move(work), [outcome](const absl::Status& status) { outcome->set_value(status); });
  return outcome->get_future().get();
}

void CommitQueue::Stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  posted_.notify_one();
  if (thread_.joinable()) thread_.join();
}

}  // namespace ridgeline
