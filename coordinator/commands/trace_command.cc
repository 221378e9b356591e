#include <absl/strings/str_cat.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/commands/connection.h"
#include "coordinator/commands/filters.h"
#include "coordinator/commands/output_file.h"

namespace ridgeline {
namespace {

using Json = nlohmann::json;

// In Chrome's trace event format, as a process of its own. Times are in microseconds.
void WriteEvents(const ResultRow& row, const v1::Trace& trace, std::ostream& out) {
  const int64_t process = row.Count(col::kResultId);
  const std::string title =
      absl::StrCat(WorkText(row), " of ", SetupText(row), " on ", DeviceText(row));
  out << Json{{"ph", "M"}, {"pid", process}, {"name", "process_name"}, {"args", {{"name", title}}}};
  for (const v1::Span& span : trace.spans()) {
    out << ",\n"
        << Json{{"ph", "X"},
                {"pid", process},
                {"tid", process},
                {"cat", "operator"},
                {"name", span.name()},
                {"ts", span.start_s() * 1e6},
                {"dur", span.seconds() * 1e6}};
  }
}

}  // namespace

absl::Status WriteTrace(const Endpoint& endpoint, const FilterFlags& filters,
                        const std::string& file) {
  ASSIGN_OR_RETURN(const v1::ResultFilter filter, BuildFilter(filters));
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint, Connection::Use::kSnapshot));
  v1::QueryResultsRequest request = QueryOf(filter);
  request.add_columns(col::kResultId.name);
  ASSIGN_OR_RETURN(const Rows ids, AllRows(connection->Results(), request));
  int64_t runs = 0;
  RETURN_IF_ERROR(WriteOutput(file, [&](std::ostream& out) -> absl::Status {
    for (const ResultRow& id : ids) {
      ASSIGN_OR_RETURN(const auto result,
                       connection->GetResult(id, Connection::Detail::kWithTrace));
      if (!result.has_trace()) continue;
      v1::ResultFilter one;
      RequireOneOf(one, col::kResultId, {id.Text(col::kResultId)});
      ASSIGN_OR_RETURN(const Rows rows, AllRows(connection->Results(), QueryOf(one)));
      out << (runs++ == 0 ? "{\"traceEvents\": [\n" : ",\n");
      WriteEvents(rows.at(0), result.trace(), out);
    }
    if (runs == 0)
      return absl::FailedPreconditionError(
          "no matching result has a trace; submit a sweep with `profile: true`");
    out << "\n]}\n";
    return absl::OkStatus();
  }));
  std::cerr << "Wrote " << Counted(runs, "run") << " to " << Printable(file)
            << ". Open it at ui.perfetto.dev.\n";
  return absl::OkStatus();
}

}  // namespace ridgeline
