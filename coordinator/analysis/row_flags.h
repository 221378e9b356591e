#pragma once

#include <set>
#include <string>

#include "coordinator/analysis/result_row.h"
#include "measure/keys.h"

// What a row's flags and failures say of its figures.
namespace ridgeline {

// Requests waited for a free slot off the clock.
inline constexpr const char* kQueueUntimedFlag = "queue-untimed";
// The run ended before its load had built up, or before most of its requests had.
inline constexpr const char* kTooShortFlag = "too-short";
// These are never stored. The first says that a newer result of its case on its device failed.
inline constexpr const char* kFailedSinceFlag = "failed-since";
inline constexpr const char* kFailedRequestsFlag = "failed-requests";

// Whether its figures say what its device can do now: it is `ok`, it has not failed since, and at
// most one of its requests in a hundred failed.
bool Stands(const ResultRow& row);

// Those of its flags that a reader of its figures must see, and kFailedRequestsFlag if it has any.
std::set<std::string> CaveatsOf(const ResultRow& row);

// What went wrong, in words that follow the result's name: "timed out", or "had 3 requests
// fail". Empty for one that is whole, or that was skipped or cancelled.
std::string Breakage(const ResultRow& row);

// Whether it is not ok, or has lost some of its requests.
inline bool FellShort(const ResultRow& row) { return !row.ok() || !Breakage(row).empty(); }

}  // namespace ridgeline
