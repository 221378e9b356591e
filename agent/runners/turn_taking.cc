#include "agent/runners/turn_taking.h"

#include <algorithm>
#include <list>
#include <numeric>
#include <random>

#include "common/rpc/conversions.h"
#include "common/system/random_id.h"
#include "measure/turn_rule.h"

namespace ridgeline {
namespace {

// The cases that have one work.
class Contest {
 public:
  Contest(std::string work, const TurnContext& context)
      : work_(std::move(work)), context_(context) {}

  const std::string& work() const { return work_; }
  void Add(Contender& contender, size_t index) { cases_.emplace_back(contender, index, context_); }

  // Returns whether any case needs another.
  bool Visit(std::mt19937& random) {
    bool renews = rule_ != nullptr;
    if (!rule_) Begin();
    do {
      RunRound(random, std::exchange(renews, false));
    } while (AnyGoesOn() && !rule_->EndRound());

    for (LiveCase* side : sides_) side->ProbeCeilings();
    for (size_t side = 0; side < sides_.size(); ++side) {
      if (sides_[side]->CanGoOn()) sides_[side]->SetProgress(rule_->Progress(side));
      if (rule_->IsDone(side)) sides_[side]->Conclude();
    }
    return AnyGoesOn();
  }

 private:
  bool AnyGoesOn() const { return std::ranges::any_of(sides_, &LiveCase::CanGoOn); }

  void CoolDown() {
    const double seconds = context_.method.cooldown_seconds();
    if (seconds > 0) context_.clock.Sleep(absl::Seconds(seconds), context_.stop);
  }

  // The sides are the cases that pass the gate and their warm-up.
  void Begin() {
    for (LiveCase& next : cases_) {
      if (next.TakeTurn(0, 0, /*renews=*/true)) sides_.push_back(&next);
    }
    rule_ = NewTurnRule(SamplingOf(context_.method), sides_.size());
    if (sides_.size() < 2) return;
    const std::string group = RandomId();
    for (LiveCase* side : sides_) side->SetTurnGroup(group);
  }

  void RunRound(std::mt19937& random, bool renews) {
    std::vector<size_t> order(sides_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    for (const size_t side : order) {
      LiveCase& next = *sides_[side];
      if (next.CanGoOn()) CoolDown();
      const auto taken =
          next.TakeTurn(round_, rule_->RunsInNextTurn(side, next.run_seconds()), renews);
      if (taken) {
        rule_->AddTurn(side, taken->samples, taken->seconds);
      } else {
        rule_->Drop(side);
      }
    }
    ++round_;
  }

  std::string work_;
  const TurnContext& context_;
  std::list<LiveCase> cases_;
  std::vector<LiveCase*> sides_;
  std::unique_ptr<TurnRule> rule_;
  int64_t round_ = 0;
};

}  // namespace

void TakeTurns(std::span<Contender> contenders, const TurnContext& context) {
  std::list<Contest> contests;
  std::list<LiveCase> served;
  for (Contender& contender : contenders) {
    for (size_t index = 0; index < contender.attempts.size(); ++index) {
      if (contender.attempts[index].work().phase() == Name(Phase::kServe)) {
        served.emplace_back(contender, index, context);
        continue;
      }
      const std::string work = contender.attempts[index].work().SerializeAsString();
      auto contest = std::ranges::find(contests, work, &Contest::work);
      if (contest == contests.end()) contest = contests.emplace(contest, work, context);
      contest->Add(contender, index);
    }
  }
  std::mt19937 random(std::random_device{}());
  for (Contest& contest : contests) {
    while (contest.Visit(random)) {
    }
    context.after_each_work();
  }
  for (LiveCase& next : served) next.Serve();
}

}  // namespace ridgeline
