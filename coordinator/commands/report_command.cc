#include <iostream>

#include "common/system/clock.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/commands/connection.h"
#include "coordinator/commands/filters.h"
#include "coordinator/commands/output_file.h"
#include "coordinator/import/price_table.h"
#include "coordinator/report/report.h"

namespace ridgeline {

absl::Status WriteReport(const Endpoint& endpoint, const FilterFlags& filters,
                         const std::string& price_file, const std::string& file) {
  ASSIGN_OR_RETURN(const v1::ResultFilter filter, BuildFilter(filters));
  ASSIGN_OR_RETURN(const Prices prices, price_file.empty() ? Prices() : ReadPrices(price_file));
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint, Connection::Use::kSnapshot));
  v1::QueryResultsRequest any = QueryOf(filter);
  any.set_limit(1);
  ASSIGN_OR_RETURN(const Rows found, AllRows(connection->Results(), any));
  if (found.empty())
    return absl::FailedPreconditionError(
        "no results match; `coordinator query` shows what there is");
  ASSIGN_OR_RETURN(const v1::ListAgentsResponse fleet, connection->ListAgents({}));
  ASSIGN_OR_RETURN(const std::string data,
                   ReportData(filter, connection->Results(), connection->Provenance(),
                              SystemClock().Now(), fleet, prices));
  RETURN_IF_ERROR(WriteOutput(file, [&](std::ostream& out) {
    out << ReportPage(data);
    return absl::OkStatus();
  }));
  std::cerr << "Wrote " << Printable(file) << ". It opens in a browser, and needs no network.\n";
  return absl::OkStatus();
}

}  // namespace ridgeline
