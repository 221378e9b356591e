#pragma once

#include <absl/time/time.h>

#include <string>

#include "coordinator/analysis/prices.h"
#include "coordinator/analysis/result_source.h"

namespace ridgeline {

// All that the page in assets/ shows of the matching results, as a JSON object. Every figure and
// sentence comes from here; the page only selects and draws.
absl::StatusOr<std::string> ReportData(const v1::ResultFilter& filter, const ResultSource& source,
                                       const ProvenanceSource& provenance, absl::Time now,
                                       const v1::ListAgentsResponse& fleet,
                                       const Prices& prices = {});

// One HTML file that holds `data` from ReportData and everything that shows it. Given "null", it is
// the dashboard, and asks its server for the data.
std::string ReportPage(std::string_view data);

}  // namespace ridgeline
