#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "coordinator/analysis/ratios.h"
#include "coordinator/analysis/result_row.h"

namespace ridgeline {

// One case on both sides, or on one if it has no partner.
struct Pair {
  // Of a side's repeats, the newest good one, or else the newest. A failure of B's that is newer
  // than all of those stands instead.
  std::optional<ResultRow> a;
  std::optional<ResultRow> b;
  Repeats good_a;  // Either may be empty.
  Repeats good_b;
  std::optional<Ratio> ratio;  // If both are ok, and have any pin that they need.
  // "same", "faster", "slower", "broken", "missing" or "unclear".
  std::string_view verdict;
  std::string fault;  // Why it is broken or missing, as in "B timed out".

  const ResultRow& either() const { return a ? *a : *b; }
};

// They slow a result for reasons of the machine's own.
inline constexpr std::array kDisturbanceFlags = {"contended", "throttled"};

// Why the machine, and not what was changed, may have made one side the slower, as in "B was
// contended". Empty if nothing suggests so.
std::string Disturbance(const Pair& pair);

// The columns that identify a case on a device.
const std::vector<std::string>& PairingColumns();

struct PairingOptions {
  // The columns that the sides were selected by. They and their followers tell no rows apart.
  std::set<std::string> selected;
  double margin = 0.05;
  ProvenanceSource provenance;  // Without it, no rows took turns and no machine drifts.
  const Pins* pins = nullptr;   // If the sides are to be divided by these.
};

// Pairs rows by device and case, and pools a side's repeats of one. Pairs come in A's order, and
// then B's rows without a partner. InvalidArgument: a row could have several unlike partners.
absl::StatusOr<std::vector<Pair>> PairRows(const Rows& a, const Rows& b,
                                           const PairingOptions& options = {});

// Of the pairs that have a ratio. Its interval is the mean of theirs, since cases that were
// measured together err together.
std::optional<Ratio> GeometricMean(const std::vector<Pair>& pairs);

}  // namespace ridgeline
