#pragma once

#include <absl/time/time.h>

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace ridgeline {

// Holds the calls of agents that have no work, with no thread for any of them. Thread-safe.
class WaitingRoom {
 public:
  void Add(const std::string& agent, absl::Duration deadline, std::function<void()> wake) {
    const std::scoped_lock lock(mutex_);
    calls_.emplace(agent, Call{deadline, std::move(wake)});
  }

  // Wakes and removes the calls of these agents, and those whose deadline is not after `now`.
  void Wake(const std::set<std::string>& agents, absl::Duration now) {
    std::vector<std::function<void()>> woken;
    {
      const std::scoped_lock lock(mutex_);
      std::erase_if(calls_, [&](auto& entry) {
        const bool wakes = entry.second.deadline <= now || agents.contains(entry.first);
        if (wakes) woken.push_back(entry.second.wake);
        return wakes;
      });
    }
    for (const auto& wake : woken) wake();
  }

 private:
  struct Call {
    absl::Duration deadline;
    std::function<void()> wake;
  };

  std::mutex mutex_;
  std::multimap<std::string, Call> calls_;
};

}  // namespace ridgeline
