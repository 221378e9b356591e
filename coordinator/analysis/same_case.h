#pragma once

#include <vector>

#include "coordinator/analysis/result_row.h"

namespace ridgeline {

template <typename What>
struct Identity {
  bool operator==(const Identity&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Identity& identity) {
    return Hash::combine(std::move(hash), identity.cells);
  }

  std::vector<Cell> cells;
};
using DeviceKey = Identity<struct OfDevice>;
using CaseKey = Identity<struct OfCase>;

// Unlike machines may have had one id, so the name counts too. Another tool's device has only a
// name, and one with none is known to be the same only in its file.
DeviceKey DeviceOf(const ResultRow& row);

// The same over time, in which a driver may rename a device, and identical ones take turns.
DeviceKey LastingDeviceOf(const ResultRow& row);

CaseKey CaseOf(const ResultRow& row);

// Without how Ridgeline's own engine computed, which may be just what has changed.
CaseKey LastingCaseOf(const ResultRow& row);

// The keys that a case may learn only by running, and so may lack if it failed.
const Columns& KeysFoundByRunning();

// Without those. Two such rows are of one case if they also AgreeWhereKnown.
CaseKey SubmittedCaseOf(const ResultRow& row);
bool AgreeWhereKnown(const ResultRow& a, const ResultRow& b,
                     const Columns& columns = KeysFoundByRunning());

bool IsNewer(const ResultRow& a, const ResultRow& b);

// A row's cells in the form that is equal for the same case, whichever tool measured it:
//   model            a published one that llama-bench only describes, or that a file is named after
//   precision        `q4_k_m` for llama-bench's "Q4_K - Medium"
//   quantization     NULL for a stock recipe of GGUF's, however it was multiplied
//   kv_type          NULL for the precision's own
//   sequence_length  1 for a decode from an empty cache
std::vector<Cell> CaseCells(const ResultRow& row, const Columns& columns);

// Runs on one set of prompts differ a little in their mean lengths, and are still one case.
class NearLengths {
 public:
  // The row, with an earlier one's lengths if both are within 5% and either row's are means.
  ResultRow Snapped(const ResultRow& row);

 private:
  struct Lengths {
    int64_t prompt = 0;
    int64_t answer = 0;
    bool are_means = false;
  };
  std::vector<Lengths> seen_;
};

}  // namespace ridgeline
