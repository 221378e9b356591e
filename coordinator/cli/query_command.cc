#include <iostream>

#include "common/clock.h"
#include "common/status.h"
#include "coordinator/cli/filters.h"
#include "coordinator/cli/result_table.h"

namespace ridgeline {
namespace {

absl::StatusOr<int64_t> PrintSamples(Connection& connection, const v1::ResultFilter& filter,
                                     std::vector<std::string> columns, Format format) {
  if (columns.empty()) columns = {"result_id", "phase", "sequence_length", "batch_size"};
  std::vector<std::string> headings = columns;
  headings.insert(headings.end(), {"round", "sampled_at", "sample_latency_s"});
  const auto writer = RowWriter::Create(format, headings, std::cout);
  int64_t count = 0;
  RETURN_IF_ERROR(connection.QueryResults(filter, [&](const ResultRow& row) -> absl::Status {
    ASSIGN_OR_RETURN(const v1::GetResultResponse result, connection.Provenance()(row));
    for (const v1::Sample& sample : result.samples()) {
      std::vector<Cell> cells = row.Select(columns);
      cells.insert(cells.end(), {sample.round(), FormatUtc(absl::FromUnixNanos(sample.unix_ns())),
                                 sample.latency_s()});
      writer->Write(cells);
    }
    ++count;
    return absl::OkStatus();
  }));
  writer->Finish();
  return count;
}

}  // namespace

absl::Status Query(const Endpoint& endpoint, const FilterFlags& filters,
                   const QueryOptions& options, Format format) {
  ASSIGN_OR_RETURN(const v1::ResultFilter filter, BuildFilter(filters, SystemClock().Now()));
  for (const std::string& column : options.columns) RETURN_IF_ERROR(CheckColumn(column));
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint));
  const auto print = options.raw_samples ? PrintSamples : PrintResults;
  ASSIGN_OR_RETURN(const int64_t count, print(*connection, filter, options.columns, format));
  if (count == 0) std::cerr << "No results match.\n";
  return absl::OkStatus();
}

}  // namespace ridgeline
