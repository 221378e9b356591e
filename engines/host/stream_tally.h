#pragma once

#include <optional>
#include <vector>

#include "engines/support/server_api.h"
#include "measure/protocol.h"

namespace ridgeline {

// What the good streams of one case show together.
class StreamTally {
 public:
  // `since` is when its request arrived.
  void Add(const Answer& stream, double since);

  // `served` has its requests. Where too many streams hide their first token, all lose its time.
  void Conclude(std::optional<int64_t> slots, protocol::Served& served) const;

 private:
  // The most that were between their first and their last token at once.
  int64_t MostAtOnce() const;

  int64_t streams_ = 0;
  int64_t bursts_ = 0;
  int64_t untimed_ = 0;
  std::vector<double> gaps_;
  std::vector<std::pair<double, int>> edges_;  // When a stream starts or ends, with 1 or -1.
  Drafts drafts_;
};

}  // namespace ridgeline
