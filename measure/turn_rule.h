#pragma once

#include <memory>
#include <span>

#include "measure/sampling.h"

namespace ridgeline {

// Decides how the set-ups that share one work are sampled, and when each has had enough.
//
// In a round, every set-up that is not done takes one turn. A visit is some
// rounds in a row, between which no other work runs.
class TurnRule {
 public:
  virtual ~TurnRule() = default;

  // The timed runs of the set-up's next turn, if one takes about `run_seconds`.
  virtual int64_t RunsInNextTurn(size_t setup, double run_seconds) const = 0;
  // `seconds` is all the time that the turn took.
  virtual void AddTurn(size_t setup, std::span<const Sample> samples, double seconds) = 0;
  // The set-up has failed, and the others go on.
  virtual void Drop(size_t setup) = 0;
  // Returns whether the visit ends too, as it does when any set-up is done.
  virtual bool EndRound() = 0;

  virtual bool IsDone(size_t setup) const = 0;
  // From 0 to 1, assuming that the set-up needs all the time that it may take.
  virtual double Progress(size_t setup) const = 0;
};

// One set-up follows the StoppingRule, with a round to a visit. Several get short rounds, until the
// ratio of every two is as sure as each one's own median must be.
std::unique_ptr<TurnRule> NewTurnRule(const Sampling& sampling, size_t setups);

}  // namespace ridgeline
