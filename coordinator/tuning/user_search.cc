#include "coordinator/tuning/user_search.h"

#include <algorithm>
#include <bit>

namespace ridgeline {

std::optional<UserSearch::Load> UserSearch::Next() const {
  const int64_t low = most_unbroken();
  const std::optional<int64_t> high = fewest_broken();
  if (!high && low < most_users_)
    return Load{.users = std::clamp<int64_t>(2 * low, 1, most_users_), .loads_left = 4};
  if (high && *high - low > 1)
    return Load{(low + *high) / 2, true, std::bit_width(static_cast<uint64_t>(*high - low))};
  if (low > 0 && tried_.at(low).outcome == Outcome::kLikely && !tried_.at(low).was_thorough)
    return Load{low, true};
  return std::nullopt;
}

void UserSearch::Note(const Load& load, Outcome outcome) {
  tried_[load.users] = {outcome, load.is_thorough};
}

std::optional<int64_t> UserSearch::fewest_broken() const {
  for (const auto& [users, tried] : tried_) {
    if (tried.outcome == Outcome::kBroken) return users;
  }
  return std::nullopt;
}

int64_t UserSearch::most_unbroken() const {
  const auto above = tried_.lower_bound(fewest_broken().value_or(INT64_MAX));
  return above == tried_.begin() ? 0 : std::prev(above)->first;
}

}  // namespace ridgeline
