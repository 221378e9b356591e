#pragma once

#include <utility>
#include <vector>

#include "agent/runners/lease_listener.h"

namespace ridgeline {

// Keeps results that have a profile until more has been added to them, and passes on all else.
class HeldProfiles : public LeaseListener {
 public:
  explicit HeldProfiles(LeaseListener& next) : next_(next) {}

  void SetActivity(const std::string& activity) override { next_.SetActivity(activity); }
  void SetProgress(const v1::Attempt& attempt, double progress) override {
    next_.SetProgress(attempt, progress);
  }
  void Report(const v1::Attempt& attempt, v1::Result result) override {
    if (result.operators().empty()) return next_.Report(attempt, std::move(result));
    held_.emplace_back(attempt, std::move(result));
  }

  void Release(const auto& complete) {
    for (auto& [attempt, result] : std::exchange(held_, {})) {
      complete(attempt, result);
      next_.Report(attempt, std::move(result));
    }
  }

 private:
  LeaseListener& next_;
  std::vector<std::pair<v1::Attempt, v1::Result>> held_;
};

}  // namespace ridgeline
