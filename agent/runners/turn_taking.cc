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
class TurnGroup {
 public:
  TurnGroup(std::string work, const TurnContext& context)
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

    for (LiveCase* member : members_) member->ProbeCeilings();
    for (size_t member = 0; member < members_.size(); ++member) {
      if (members_[member]->CanGoOn()) members_[member]->SetProgress(rule_->Progress(member));
      if (rule_->IsDone(member)) members_[member]->Conclude();
    }
    return AnyGoesOn();
  }

 private:
  bool AnyGoesOn() const { return std::ranges::any_of(members_, &LiveCase::CanGoOn); }

  void CoolDown() {
    const double seconds = context_.method.cooldown_seconds();
    if (seconds > 0) context_.clock.Sleep(absl::Seconds(seconds), context_.stop);
  }

  // The members are the cases that pass the gate and their warm-up.
  void Begin() {
    for (LiveCase& next : cases_) {
      if (next.TakeTurn(0, 0, /*renews=*/true)) members_.push_back(&next);
    }
    rule_ = NewTurnRule(SamplingOf(context_.method), members_.size());
    if (members_.size() < 2) return;
    const std::string group = RandomId();
    for (LiveCase* member : members_) member->SetTurnGroup(group);
  }

  void RunRound(std::mt19937& random, bool renews) {
    std::vector<size_t> order(members_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    for (const size_t member : order) {
      LiveCase& next = *members_[member];
      if (next.CanGoOn()) CoolDown();
      const auto taken =
          next.TakeTurn(round_, rule_->RunsInNextTurn(member, next.run_seconds()), renews);
      if (taken) {
        rule_->AddTurn(member, taken->samples, taken->seconds);
      } else {
        rule_->Drop(member);
      }
    }
    ++round_;
  }

  std::string work_;
  const TurnContext& context_;
  std::list<LiveCase> cases_;
  std::vector<LiveCase*> members_;
  std::unique_ptr<TurnRule> rule_;
  int64_t round_ = 0;
};

}  // namespace

void TakeTurns(std::span<Contender> contenders, const TurnContext& context) {
  std::list<TurnGroup> groups;
  std::list<LiveCase> served;
  for (Contender& contender : contenders) {
    for (size_t index = 0; index < contender.attempts.size(); ++index) {
      if (!TraitsOfPhase(contender.attempts[index].work().phase()).takes_turns) {
        served.emplace_back(contender, index, context);
        continue;
      }
      const std::string work = contender.attempts[index].work().SerializeAsString();
      auto group = std::ranges::find(groups, work, &TurnGroup::work);
      if (group == groups.end()) group = groups.emplace(group, work, context);
      group->Add(contender, index);
    }
  }
  std::mt19937 random(std::random_device{}());
  for (TurnGroup& group : groups) {
    while (group.Visit(random)) {
    }
    context.after_each_work();
  }
  for (LiveCase& next : served) next.Serve();
}

}  // namespace ridgeline
