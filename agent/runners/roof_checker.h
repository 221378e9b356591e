#pragma once

#include <utility>
#include <vector>

#include "agent/runners/ceiling_keeper.h"
#include "agent/runners/lease_listener.h"
#include "measure/setup.h"
#include "measure/work.h"
#include "measure/work_cost.h"

namespace ridgeline {

// `result` has its shape, and the conditions that the runner found. It is the least.
Cost CostOf(const v1::Work& work, const Setup& setup, const v1::Result& result);

// `result` has samples.
double RoofFractionOf(const v1::Work& work, const Setup& setup, const v1::Result& result,
                      const Ceilings& ceilings);

// Passes a lease's results on with the ceilings that their verdicts are to use. A result that beats
// its roof is held back, with all that follow it, so that the ceilings can be measured again first.
class RoofChecker : public LeaseListener {
 public:
  // `keeper` and `next` must outlive the checker.
  RoofChecker(const CeilingKeeper& keeper, Setup setup, LeaseListener& next)
      : keeper_(keeper), setup_(std::move(setup)), next_(next) {}

  void SetActivity(const std::string& activity) override { next_.SetActivity(activity); }
  void SetProgress(const v1::Attempt& attempt, double progress) override {
    next_.SetProgress(attempt, progress);
  }
  void Report(const v1::Attempt& attempt, v1::Result result) override;

  bool holds_results() const { return !held_.empty(); }
  // Passes on what is held, with the ceilings as they are now, whether or not it still beats them.
  void Release();

 private:
  bool BeatsRoof(const v1::Attempt& attempt, const v1::Result& result) const;
  void PassOn(const v1::Attempt& attempt, v1::Result result);

  const CeilingKeeper& keeper_;
  Setup setup_;
  LeaseListener& next_;
  std::vector<std::pair<v1::Attempt, v1::Result>> held_;
};

}  // namespace ridgeline
