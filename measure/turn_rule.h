#pragma once

#include <memory>
#include <span>

#include "measure/sampling.h"

namespace ridgeline {

// Decides how the set-ups that share one shape are sampled, and when each has had enough.
//
// Each set-up is a side. In a round, every side that is not done takes one turn. A visit is some
// rounds in a row, between which no other shape runs.
class TurnRule {
 public:
  virtual ~TurnRule() = default;

  // The timed runs of the side's next turn, if one takes about `run_seconds`.
  virtual int64_t RunsInNextTurn(size_t side, double run_seconds) const = 0;
  // `seconds` is all the time that the turn took.
  virtual void AddTurn(size_t side, std::span<const Sample> samples, double seconds) = 0;
  // The side has failed, and the others go on.
  virtual void Drop(size_t side) = 0;
  // Returns whether the visit ends too, as it does when any side is done.
  virtual bool EndRound() = 0;

  virtual bool IsDone(size_t side) const = 0;
  // From 0 to 1, assuming that the side needs all the time that it may take.
  virtual double Progress(size_t side) const = 0;
};

// One side follows the StoppingRule, with a round to a visit. Several get short rounds, until the
// ratio of every two is as sure as each one's own median must be.
std::unique_ptr<TurnRule> NewTurnRule(const Sampling& sampling, size_t sides);

}  // namespace ridgeline
