#include "coordinator/scheduling/lease_choice.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "coordinator/sweep/sweep_file.h"
#include "storage/sweeps.h"

namespace ridgeline {
namespace {

using Jobs = std::vector<storage::Job>;

// Cuts a list of one work's jobs, between two models if it can.
void KeepFirstSides(Jobs& jobs) {
  if (jobs.size() <= kMostSetupsInTurns) return;
  const auto model = [&](size_t i) { return jobs[i].setup.model().SerializeAsString(); };
  size_t count = kMostSetupsInTurns;
  while (count > 1 && model(count - 1) == model(count)) --count;
  jobs.resize(count > 1 ? count : kMostSetupsInTurns);
}

// Sorts `queued` into a list for the work of each of `leading`, with the first one's set-ups.
std::vector<Jobs> ListsOfOneWork(const Jobs& leading, const Jobs& queued) {
  std::map<std::string, Jobs> by_work;
  for (const storage::Job& job : queued) by_work[job.work.SerializeAsString()].push_back(job);
  std::vector<Jobs> lists;
  for (const storage::Job& job : leading)
    lists.push_back(std::move(by_work[job.work.SerializeAsString()]));
  KeepFirstSides(lists.front());
  std::set<std::string> setups;
  for (const storage::Job& job : lists.front()) setups.insert(job.setup.SerializeAsString());
  const auto is_other = [&](const storage::Job& job) {
    return !setups.contains(job.setup.SerializeAsString());
  };
  // A work with further set-ups, such as those with a draft, waits for a lease that has them all.
  std::erase_if(lists, [&](const Jobs& list) {
    return list.size() <= kMostSetupsInTurns && std::ranges::any_of(list, is_other);
  });
  for (Jobs& list : lists) std::erase_if(list, is_other);
  return lists;
}

}  // namespace

std::vector<storage::Job> ChooseJobs(storage::Database& db, const storage::Offer& offer,
                                     const SchedulingOptions& options) {
  const storage::Job& first = offer.job;
  // A last try is made alone, so that a case which kills its agent takes no other with it.
  const auto is_last_try = [&](const storage::Job& job) {
    return job.lost_attempts > 0 && job.lost_attempts + 1 >= options.max_lost_attempts;
  };
  if (is_last_try(first)) return {first};

  int64_t most = options.max_lease_cases;
  // The devices of one class each get a share, however small the sweep.
  if (const int64_t sharers = storage::CountDevicesOfTarget(db, first.sweep_id, first.target);
      sharers > 1) {
    most = std::min(most, (storage::CountJobsLike(db, first) + sharers - 1) / sharers);
  }
  const auto fit = [&](Jobs jobs) {
    std::erase_if(jobs, is_last_try);
    return jobs;
  };
  const Jobs leading = fit(storage::QueuedJobsLike(db, first, most));
  const bool in_turns = !storage::GetSweep(db, first.sweep_id).method.unpaired();
  const std::vector<Jobs> lists =
      ListsOfOneWork(leading, in_turns ? fit(storage::QueuedJobsWithWorkOf(db, leading)) : leading);

  const double pace = storage::PaceOfJobsLike(db, first).value_or(1);
  const double intended = absl::ToDoubleSeconds(options.lease_work) * lists.front().size();
  Jobs chosen;
  double seconds = 0;
  for (const Jobs& list : lists) {
    double next = 0;
    for (const storage::Job& job : list) next += pace * job.expected_seconds;
    // A work goes in whole, if that brings the lease nearer to its intended length.
    const bool too_many = std::ssize(chosen) + std::ssize(list) > options.max_lease_cases;
    if (!chosen.empty() && (too_many || seconds + next / 2 > intended)) break;
    seconds += next;
    chosen.insert(chosen.end(), list.begin(), list.end());
  }
  return chosen;
}

}  // namespace ridgeline
