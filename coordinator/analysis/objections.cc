#include "coordinator/analysis/objections.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>

#include "coordinator/analysis/row_flags.h"
#include "coordinator/analysis/same_case.h"
#include "measure/columns.h"

namespace ridgeline {
namespace {

constexpr const char* kOnAQuietMachine =
    "measure it again on a quiet machine, or beside a pin that the change cannot touch";

// A ratio that went through logarithms is off in its last digits.
bool Passes(double ratio, double limit) { return ratio > (1 + limit) * (1 + 1e-12); }

std::string SlownessText(double ratio, const std::optional<Interval>& interval) {
  return absl::StrFormat(
      "%.3f× as long%s", ratio,
      interval ? absl::StrFormat(" (%.3f–%.3f)", interval->low, interval->high) : "");
}

bool MayBeOneCase(const ResultRow& a, const ResultRow& b) {
  const bool by_name = !a.own() || (a.Count(col::kEachClass) == 1 && b.Count(col::kEachClass) == 1);
  return a.At(col::kSource) == b.At(col::kSource) && AgreeWhereKnown(a, b) &&
         AgreeWhereKnown(a, b, {col::kBackend, by_name ? col::kDeviceName : col::kDeviceId});
}

}  // namespace

std::optional<Objection> ObjectionTo(const Pair& pair, double limit) {
  if (pair.verdict == "broken" || pair.verdict == "missing")
    return Objection{pair.either(), absl::StrCat(pair.verdict, ", since ", pair.fault)};
  if (!pair.ratio || !Passes(pair.ratio->value, limit)) return std::nullopt;
  const std::optional<Interval>& interval = pair.ratio->interval;
  Objection objection{pair.either(), SlownessText(pair.ratio->value, interval)};
  if (const std::string disturbance = Disturbance(pair); !disturbance.empty()) {
    objection.reason += ", but " + disturbance;
    objection.to_decide = kOnAQuietMachine;
  } else if (interval && !Passes(interval->low, limit)) {
    objection.to_decide =
        pair.ratio->cancels_drift()
            ? "measure for longer, with a lower `target_error` or a higher `max_seconds`"
            : "repeat both sides, or measure each beside a pin and add --relative-to";
  } else if (!interval && pair.a->own() && pair.b->own()) {
    objection.to_decide = "measure enough runs for an interval";
  }
  return objection;
}

std::optional<Objection> ObjectionTo(const LastingSlowdown& lasting, double limit) {
  const Slowdown& slowdown = lasting.slowdown;
  if (!Passes(slowdown.ratio, limit)) return std::nullopt;
  Objection objection{lasting.newest,
                      absl::StrCat(SlownessText(slowdown.ratio, slowdown.interval), " as up to ",
                                   lasting.before.Text(col::kMeasuredAt).empty()
                                       ? "result " + lasting.before.Text(col::kResultId)
                                       : lasting.before.Text(col::kMeasuredAt).substr(0, 10))};
  if (lasting.disturbed) {
    objection.reason += ", but each of the slow results was contended or throttled";
    objection.to_decide = kOnAQuietMachine;
  } else if (!slowdown.SurelyOver(limit)) {
    objection.to_decide = "gather more results, or steady them with a pin and --relative-to";
  }
  return objection;
}

std::vector<Objection> ObjectionsToNewest(const Rows& newest, const Rows& newest_good) {
  absl::flat_hash_map<CaseKey, std::vector<const ResultRow*>> good;
  for (const ResultRow& row : newest_good) good[SubmittedCaseOf(row)].push_back(&row);
  std::vector<Objection> objections;
  for (const ResultRow& row : newest) {
    if (!FellShort(row)) continue;
    std::vector<const ResultRow*> alike = good[SubmittedCaseOf(row)];
    std::erase_if(alike, [&](const ResultRow* other) { return !MayBeOneCase(row, *other); });
    const auto is_newer = [&](const ResultRow* other) { return IsNewer(*other, row); };
    if (alike.empty() || std::ranges::any_of(alike, is_newer)) continue;
    if (const std::string breakage = Breakage(row); !breakage.empty()) {
      objections.push_back({row, "broken, since its newest result " + breakage});
    } else {
      objections.push_back({row, "its newest result was " + row.Text(col::kStatus),
                            "run it again, as with `coordinator resume`"});
    }
  }
  return objections;
}

}  // namespace ridgeline
