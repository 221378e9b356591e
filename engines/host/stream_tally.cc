#include "engines/host/stream_tally.h"

#include <algorithm>

#include "measure/keys.h"
#include "measure/statistics.h"
#include "measure/work_cost.h"

namespace ridgeline {

void StreamTally::Add(const Answer& stream, double since) {
  const std::vector<double>& chunks = stream.chunk_seconds;
  ++streams_;
  bursts_ += stream.is_burst ? 1 : 0;
  untimed_ += stream.first_token_seconds ? 0 : 1;
  for (size_t i = 1; i < chunks.size(); ++i) gaps_.push_back(chunks[i] - chunks[i - 1]);
  if (!stream.is_burst && chunks.size() > 1)
    edges_.insert(edges_.end(), {{since + chunks.front(), 1}, {since + chunks.back(), -1}});
  drafts_.proposed += stream.drafts.proposed;
  drafts_.accepted += stream.drafts.accepted;
}

int64_t StreamTally::MostAtOnce() const {
  std::vector<std::pair<double, int>> in_order = edges_;
  std::ranges::sort(in_order);
  int64_t open = 0;
  int64_t most = 0;
  for (const auto& [time, change] : in_order) most = std::max(most, open += change);
  return most;
}

void StreamTally::Conclude(std::optional<int64_t> slots, protocol::Served& served) const {
  // A proxy buffers them all. Some come together by chance, as after a stall, which must show.
  const auto is_common = [&](int64_t count) { return 2 * count > streams_; };
  if (is_common(untimed_)) {
    served.flags.emplace_back(kBufferedFlag);
    for (ServedRequest& request : served.requests) request.ttft_s = 0;
  }
  if (!is_common(bursts_) && std::ssize(gaps_) >= kSamplesForP99)
    served.itl_p99_s = Quantile(gaps_, 0.99);
  if (!slots && !is_common(bursts_) && !edges_.empty()) slots = MostAtOnce();
  if (slots) served.conditions[kMostAtOnce] = static_cast<double>(*slots);
  if (drafts_.proposed == 0) return;
  served.flags.emplace_back(kSpeculativeFlag);
  served.conditions[kAcceptance] = 1.0 * drafts_.accepted / drafts_.proposed;
}

}  // namespace ridgeline
