
#include <absl/strings/str_cat.h>

#include <filesystem>
#include <iostream>

#include "common/rpc/case_fields.h"
#include "common/rpc/conversions.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/sweep_time.h"
#include "coordinator/commands/commands.h"
#include "coordinator/commands/connection.h"
#include "coordinator/scheduling/device_selection.h"
#include "coordinator/sweep/forecast.h"

namespace ridgeline {
namespace {

void PrintCases(const v1::Plan& plan, Format format) {
  const bool matmul = !HasModel(plan.cases(0).setup());
  const Columns usual = {col::kModel,          col::kWeights,   col::kPhase,
                         col::kPrecision,      col::kKernels,   col::kThreads,
                         col::kSequenceLength, col::kBatchSize, col::kNewTokens};
  Columns columns = matmul ? Columns{col::kWorkload, col::kKernels, col::kThreads, col::kWarps}
                           : Union(usual, CaseColumns());
  if (!matmul)
    std::erase_if(columns,
                  [](const std::string& column) { return FindKey(column)->sweep_key.empty(); });
  if (format == Format::kTable && !matmul) {
    std::erase_if(columns, [&](const std::string& column) {
      const Key& key = *FindKey(column);
      return std::ranges::count(usual, column) == 0 &&
             std::ranges::all_of(plan.cases(), [&](const v1::Case& c) {
               return CellOf(key, c.setup(), c.work()).index() == 0;
             });
    });
  }
  const auto writer = RowWriter::Create(format, columns, std::cout);
  for (const v1::Case& c : plan.cases()) {
    std::vector<Cell> cells;
    for (const std::string& column : columns) {
      Cell& cell = cells.emplace_back(CellOf(*FindKey(column), c.setup(), c.work()));
      if (cell.index() == 0 && FindKey(column)->takes_all)
        cell =
            c.setup().threads() == kPhysicalCores && column == col::kThreads ? "physical" : "all";
      if (cell.index() == 0 && FindKey(column)->takes_names)
        cell = std::string(FindKey(column)->fallback);
    }
    writer->Write(cells);
  }
  writer->Finish();
  std::cerr << Counted(plan.cases_size(), "case") << " for each device"
            << (matmul ? ", less those that differ only in a key that it lacks" : "")
            << ". Nothing was run.\n";
}

absl::Status PrintTimes(const Endpoint& endpoint, const v1::Plan& plan) {
  if (std::error_code ignored;
      endpoint.server.empty() && !std::filesystem::exists(endpoint.database, ignored))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint, Connection::Use::kSnapshot));
  const auto is_selected = [&](const v1::GetResultResponse& result) {
    return !SelectDevices(plan, {{.device = result.device(), .host = result.host()}}).empty();
  };
  ASSIGN_OR_RETURN(
      const std::vector<SweepTime> times,
      PredictSweepTimes(plan, is_selected, connection->Results(), connection->Provenance()));
  for (const SweepTime& time : times) {
    std::cerr << Wrapped(absl::StrCat(
        "On ", time.device, ", ",
        time.cases == plan.cases_size() ? "they" : absl::StrCat(time.cases, " of them"),
        " would take up to about ", HumanDuration(time.seconds), ", besides loading."));
  }
  return absl::OkStatus();
}

}  // namespace

void PrintDryRun(const Endpoint& endpoint, const v1::Plan& plan, const std::string& sweep_file,
                 Format format) {
  PrintCases(plan, format);
  if (const absl::Status timed = PrintTimes(endpoint, plan); !timed.ok())
    std::cerr << Wrapped(Printable(absl::StrCat("Their time is unknown: ", timed.message())));
  // A server's agents have folders and caches of their own.
  const std::filesystem::path beside = std::filesystem::path(sweep_file).parent_path();
  for (const std::string& problem :
       ForeseenFailures(plan, endpoint.server.empty() ? std::optional(beside) : std::nullopt))
    std::cerr << Wrapped(Printable("warning: " + problem));
}

}  // namespace ridgeline
