#include "measure/profile.h"

#include <algorithm>
#include <map>

namespace ridgeline {

Profile ProfileOf(std::vector<Span> spans, int64_t steps) {
  constexpr size_t kMaxSpans = 20'000;
  const double origin = spans.empty() ? 0 : spans.front().start_s;
  std::map<Operator, OperatorTime> totals;
  for (Span& span : spans) {
    span.start_s -= origin;
    ++totals[span.op].launches;
    totals[span.op].seconds += span.seconds;
  }
  Profile profile;
  for (const auto& [op, total] : totals) {
    profile.operators.push_back({op, total.launches / steps, total.seconds / steps});
  }
  spans.resize(std::min(spans.size(), kMaxSpans));
  profile.spans = std::move(spans);
  return profile;
}

}  // namespace ridgeline
