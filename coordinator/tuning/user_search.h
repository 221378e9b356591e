#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace ridgeline {

// Finds the most users that keep a budget, by doubling and then halving.
class UserSearch {
 public:
  enum class Outcome {
    kKept,
    kLikely,  // Nothing speaks against it, but it had too few samples for a percentile.
    kBroken,
  };

  struct Load {
    int64_t users = 0;
    bool is_thorough = false;  // It is to last until its percentiles exist.
    int64_t loads_left = 1;    // About so many, with this one.
  };

  explicit UserSearch(int64_t most_users) : most_users_(most_users) {}

  // Nothing once the answer stands.
  std::optional<Load> Next() const;
  void Note(const Load& load, Outcome outcome);

  // The fewest that broke the budget, and the most below those that did not, or 0.
  std::optional<int64_t> fewest_broken() const;
  int64_t most_unbroken() const;

 private:
  struct Tried {
    Outcome outcome;
    bool was_thorough;
  };

  int64_t most_users_;
  std::map<int64_t, Tried> tried_;
};

}  // namespace ridgeline
