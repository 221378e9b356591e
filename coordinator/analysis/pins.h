#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <string>

#include "coordinator/analysis/result_source.h"

namespace ridgeline {

// The results of a set-up that stays the same from sweep to sweep. Dividing by one that took turns
// with a result cancels the machine's own drift.
class Pins {
 public:
  // The good results that pass `selection`. FailedPrecondition: none of them took turns.
  static absl::StatusOr<Pins> Fetch(const ResultSource& source, const v1::ResultFilter& selection);

  // Each pin that took turns with any of the rows.
  Rows Beside(const Rows& rows) const;

  bool Contains(const ResultRow& row) const;

  // Of the pins that took turns with the row, the one whose set-up is most like its own. Null if
  // there is none. InvalidArgument: two are equally like it.
  absl::StatusOr<const ResultRow*> For(const ResultRow& row) const;

  // A column in which the pins of some of these rows differ, so that dividing by them would cancel
  // more than drift. Empty if there is none.
  absl::StatusOr<std::string> UnlikeIn(const Rows& rows) const;

  // Those that a pin must keep from sweep to sweep.
  static const Columns& LastingColumns();

 private:
  absl::flat_hash_map<std::string, Rows> by_turn_group_;
};

}  // namespace ridgeline
