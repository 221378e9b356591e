#pragma once

#include <deque>

#include "engines/host/conversations.h"
#include "measure/protocol.h"

namespace ridgeline {

// The lengths of one case's good requests, and how much of their prompts a cache spared the server.
class PromptTally {
 public:
  void Add(const Question& question, const Answer& answer);

  // Once the load has ended. If the server gives no count of cached tokens, it sends further
  // requests, but none after `deadline` on ProcessMeter's clock.
  void Conclude(const ServingTarget& target, Conversations& conversations, bool had_one_user,
                double deadline, protocol::Served& served);

 private:
  struct Timed {
    double tokens = 0;
    double seconds = 0;
  };

  std::optional<double> HitsByTime(const ServingTarget& target, Conversations& conversations,
                                   bool had_one_user, double deadline);

  int64_t requests_ = 0;
  double new_tokens_ = 0;
  std::vector<Timed> prompts_;  // Of those that have a count.
  double prompt_tokens_ = 0;
  double earlier_tokens_ = 0;
  std::optional<double> cached_tokens_;
  bool has_own_times_ = false;
  std::deque<Prompt> latest_;
};

}  // namespace ridgeline
