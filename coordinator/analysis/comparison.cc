#include "coordinator/analysis/comparison.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <cmath>
#include <map>

#include "common/system/status.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/analysis/same_case.h"
#include "measure/columns.h"

namespace ridgeline {
namespace {

using PairKey = std::vector<Cell>;

// The columns that may differ between the sides just because `selected` does.
std::vector<std::string> Followers(const std::string& selected) {
  static const std::set<std::string> of_device = {col::kAgent,      col::kLabels, col::kHardwareId,
                                                  col::kDeviceId,   col::kVendor, col::kDeviceName,
                                                  col::kDeviceKind, col::kBackend};
  if (of_device.contains(selected))
    return {col::kAgent, col::kHardwareId, col::kDeviceName, col::kBackend, col::kThreads};
  if (selected == col::kSource)
    return {col::kAgent,   col::kHardwareId, col::kDeviceName, col::kBackend,
            col::kThreads, col::kKernels,    col::kWeights,    col::kEngine};
  // A remote server is a device of its own, and may keep its precision to itself.
  if (selected == col::kEngine)
    return {col::kHardwareId, col::kDeviceName, col::kBackend,
            col::kThreads,    col::kPrecision,  col::kSettings};
  if (selected == col::kEngineVersion) return {col::kEngine};
  if (selected == col::kModel || selected == col::kWeights || selected == col::kModelDigest) {
    return {col::kModel, col::kWeights};
  }
  if (selected == col::kQuantization) return {col::kPrecision};
  std::vector<std::string> followers;
  for (const Key& key : Keys()) {
    if (key.follows == selected) followers.emplace_back(key.column);
  }
  return followers;
}

bool ShareAValue(const Rows& a, const Rows& b, const std::string& column) {
  std::set<Cell> values;
  for (const ResultRow& row : a) values.insert(row.At(column));
  return std::ranges::any_of(b,
                             [&](const ResultRow& row) { return values.contains(row.At(column)); });
}

// A follower still tells rows apart if the sides share a value of it, as when two machines each
// have both back ends.
std::set<std::string> IgnoredColumns(const Rows& a, const Rows& b, std::set<std::string> selected) {
  // Another tool's file beside a sweep differs in its source, however the sides were chosen.
  if (!ShareAValue(a, b, col::kSource) && !a.empty() && !b.empty() &&
      a.front().own() != b.front().own())
    selected.insert(col::kSource);
  for (const std::string& column : std::set(selected)) {
    for (const std::string& follower : Followers(column)) {
      if (!ShareAValue(a, b, follower)) selected.insert(follower);
    }
  }
  // The model says it, and a row that never had its checkpoint lacks it.
  selected.insert(col::kWorkload);
  // In Ridgeline's own rows it follows from the precision and the back end.
  if (std::ranges::all_of(a, &ResultRow::own) && std::ranges::all_of(b, &ResultRow::own))
    selected.insert(col::kQuantization);
  return selected;
}

absl::Status Ambiguity(const char* side, const ResultRow& first, const ResultRow& second,
                       const std::string& column) {
  return absl::InvalidArgumentError(absl::StrCat(
      "the pairing is ambiguous: ", side, " has ", WorkText(first), " of ", first.Text(col::kModel),
      " with both ", column, "=", first.Text(column), " and ", column, "=", second.Text(column),
      "; keep one, with --", absl::StrReplaceAll(column, {{"_", "-"}}), " or by adding it to ",
      side, " after a comma"));
}

// The column in which two rows of one key are no repeats of a case. Empty if they are.
std::string UnlikeIn(const ResultRow& first, const ResultRow& second) {
  // Identical devices share a sweep's cases, so in one sweep they are not identical.
  const bool of_one_class = first.Count(col::kEachClass) == 1 &&
                            second.Count(col::kEachClass) == 1 &&
                            first.At(col::kSweepId) != second.At(col::kSweepId);
  for (const std::string& column : PairingColumns()) {
    if (of_one_class && (column == col::kAgent || column == col::kHardwareId)) continue;
    // A row that failed may never have learnt these.
    const bool unknown = (column == col::kModelDigest || column == col::kWorkload) &&
                         (first.Text(column).empty() || second.Text(column).empty());
    const bool follows = column == col::kQuantization && first.own() && second.own();
    if (!unknown && !follows && first.At(column) != second.At(column)) return column;
  }
  return "";
}

// One side's results of one case.
struct SideOfCase {
  ResultRow shown;
  Repeats good;
  std::optional<ResultRow> failure;  // The newest.

  // Older results that are good do not make up for a failure.
  const ResultRow& ShownOrNewerFailure() const {
    return failure && failure->Text(col::kMeasuredAt) > shown.Text(col::kMeasuredAt) ? *failure
                                                                                     : shown;
  }
};

absl::StatusOr<std::map<PairKey, SideOfCase>> Index(
    const char* side, const Rows& rows, const std::function<PairKey(const ResultRow&)>& key_of) {
  const auto rank = [](const ResultRow& row) {
    return std::pair(row.ok(), row.Text(col::kMeasuredAt));
  };
  std::map<PairKey, SideOfCase> index;
  for (const ResultRow& row : rows) {
    const auto [entry, is_new] = index.try_emplace(key_of(row), SideOfCase{row});
    SideOfCase& known = entry->second;
    if (const std::string column = is_new ? "" : UnlikeIn(known.shown, row); !column.empty())
      return Ambiguity(side, known.shown, row, column);
    if (rank(row) >= rank(known.shown)) known.shown = row;
    if (row.ok()) {
      known.good.push_back(row);
    } else if (!Breakage(row).empty() && (!known.failure || rank(row) >= rank(*known.failure))) {
      known.failure = row;
    }
  }
  return index;
}

// The columns in which partners agree.
std::vector<std::string> KeyColumns(const Rows& a, const Rows& b,
                                    const std::set<std::string>& selected) {
  std::set<std::string> ignored = IgnoredColumns(a, b, selected);
  // An imported side cannot be told apart by what its file does not say, and a known device is the
  // same under any name.
  const auto never_says = [](const Rows& rows, const std::string& column) {
    return !rows.empty() && std::ranges::all_of(rows, [&](const ResultRow& row) {
      return !row.own() && row.Text(column).empty();
    });
  };
  for (const std::string& column :
       Columns{col::kAgent, col::kHardwareId, col::kDeviceName, col::kBackend, col::kThreads,
               col::kKernels, col::kWeights, col::kEngine}) {
    if (never_says(a, column) || never_says(b, column)) ignored.insert(column);
  }
  // Ridgeline's kernels and another tool's settings are what such a comparison is of.
  if (never_says(a, col::kAgent) != never_says(b, col::kAgent)) ignored.insert(col::kKernels);
  const auto is_of_class = [](const ResultRow& row) { return row.Count(col::kEachClass) == 1; };
  if (std::ranges::all_of(a, is_of_class) && std::ranges::all_of(b, is_of_class)) {
    ignored.insert({col::kAgent, col::kHardwareId});
  } else if (!never_says(a, col::kHardwareId) || !never_says(b, col::kHardwareId)) {
    ignored.insert(col::kDeviceName);
  }
  Columns columns = PairingColumns();
  // A case that failed before it had its model has no digest, and still is its partner's.
  std::erase_if(columns, [&](const auto& name) {
    return ignored.contains(name) || name == col::kModelDigest;
  });
  return columns;
}

// Gives a pair whose sides are both ok its ratio, or else its fault.
absl::Status DivideSides(Pair& pair, const Pins* pins, Evidence& evidence) {
  if (pins == nullptr) {
    pair.ratio = RatioOf(pair.good_a, pair.good_b, evidence);
  } else {
    Repeats both = pair.good_a;
    both.insert(both.end(), pair.good_b.begin(), pair.good_b.end());
    ASSIGN_OR_RETURN(const std::string column, pins->UnlikeIn(both));
    if (!column.empty()) {
      pair.fault = "the pins differ in " + column;
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(pair.ratio, RatioByPins(pair.good_a, pair.good_b, *pins, evidence));
    if (!pair.ratio) pair.fault = "a side took no turns with a pin";
  }
  if (pair.ratio && !std::isfinite(std::log(pair.ratio->value))) {
    pair.ratio.reset();
    pair.fault = "a side has no latency";
  }
  return absl::OkStatus();
}

// What B lacks that A has. Empty if nothing.
std::string FaultOfB(const Pair& pair) {
  if (!pair.a || !pair.a->ok()) return "";
  if (!pair.b) return "B does not have it";
  if (const std::string breakage = Breakage(*pair.b); !breakage.empty()) return "B " + breakage;
  return pair.b->ok() ? "" : "B was " + pair.b->Text(col::kStatus);
}

std::string_view VerdictOf(const Pair& pair, double margin) {
  if (!pair.fault.empty()) return pair.b && !Breakage(*pair.b).empty() ? "broken" : "missing";
  if (!pair.ratio || !pair.ratio->interval) return "unclear";
  const auto [low, high] = *pair.ratio->interval;
  if (low >= 1 - margin && high <= 1 + margin) return "same";
  if (!Disturbance(pair).empty()) return "unclear";
  if (high < 1 && pair.ratio->value < 1 - margin) return "faster";
  return low > 1 && pair.ratio->value > 1 + margin ? "slower" : "unclear";
}

}  // namespace

std::string Disturbance(const Pair& pair) {
  if (!pair.ratio || pair.ratio->cancels_drift()) return "";
  const bool b_is_slower = pair.ratio->value > 1;
  for (const char* flag : kDisturbanceFlags) {
    if (std::ranges::all_of(b_is_slower ? pair.good_b : pair.good_a,
                            [&](const ResultRow& row) { return row.HasFlag(flag); }))
      return absl::StrCat(b_is_slower ? "B" : "A", " was ", flag);
  }
  return "";
}

const std::vector<std::string>& PairingColumns() {
  static const Columns columns = [] {
    Columns all = Union({col::kAgent, col::kHardwareId, col::kBackend}, ColumnNames(Of::kCase));
    all.insert(std::ranges::find(all, col::kWarps.name), col::kDeviceName);
    return all;
  }();
  return columns;
}

absl::StatusOr<std::vector<Pair>> PairRows(const Rows& a, const Rows& b,
                                           const PairingOptions& options) {
  const Columns columns = KeyColumns(a, b, options.selected);
  const auto alike = [&](const ResultRow& x, const ResultRow& y) {
    const std::string first = x.Text(col::kModelDigest);
    const std::string second = y.Text(col::kModelDigest);
    const bool two_models =
        x.At(col::kModel) != y.At(col::kModel) || x.At(col::kWeights) != y.At(col::kWeights);
    return options.selected.contains(col::kModelDigest) || two_models || first.empty() ||
           second.empty() || first == second;
  };
  // Among another tool's rows alone, its own spelling tells more apart.
  const bool any_own =
      std::ranges::any_of(a, &ResultRow::own) || std::ranges::any_of(b, &ResultRow::own);
  NearLengths lengths;
  const auto key_of = [&](const ResultRow& row) {
    return any_own ? CaseCells(lengths.Snapped(row), columns) : row.Select(columns);
  };
  ASSIGN_OR_RETURN(auto of_a, Index("A", a, key_of));
  ASSIGN_OR_RETURN(auto of_b, Index("B", b, key_of));

  Evidence evidence(options.provenance);
  for (const Rows* side : {&a, &b}) {
    evidence.Expect(*side);
    if (options.pins != nullptr) evidence.Expect(options.pins->Beside(*side));
  }
  std::vector<Pair> pairs;
  for (const ResultRow& row : a) {
    const auto own = of_a.extract(key_of(row));
    if (!own) continue;
    Pair& pair = pairs.emplace_back(Pair{.a = own.mapped().shown, .good_a = own.mapped().good});
    const auto partner = of_b.find(own.key());
    if (partner == of_b.end() || !alike(*pair.a, partner->second.shown)) continue;
    pair.b = partner->second.ShownOrNewerFailure();
    pair.good_b = std::move(partner->second.good);
    of_b.erase(partner);
    if (pair.a->ok() && pair.b->ok()) RETURN_IF_ERROR(DivideSides(pair, options.pins, evidence));
  }
  RETURN_IF_ERROR(evidence.status());
  for (const ResultRow& row : b) {
    if (const auto own = of_b.extract(key_of(row)))
      pairs.push_back({.b = own.mapped().shown, .good_b = own.mapped().good});
  }
  for (Pair& pair : pairs) {
    if (std::string fault = FaultOfB(pair); !fault.empty()) pair.fault = std::move(fault);
    pair.verdict = VerdictOf(pair, options.margin);
  }
  return pairs;
}

std::optional<Ratio> GeometricMean(const std::vector<Pair>& pairs) {
  double count = 0;
  double sum = 0;
  std::optional<Interval> ends = Interval{};
  for (const Pair& pair : pairs) {
    if (!pair.ratio) continue;
    ++count;
    sum += std::log(pair.ratio->value);
    if (!pair.ratio->interval) ends.reset();
    if (!ends) continue;
    ends->low += std::log(pair.ratio->interval->low);
    ends->high += std::log(pair.ratio->interval->high);
  }
  if (count == 0) return std::nullopt;
  if (ends) ends = {std::exp(ends->low / count), std::exp(ends->high / count)};
  return Ratio{std::exp(sum / count), ends};
}

}  // namespace ridgeline
