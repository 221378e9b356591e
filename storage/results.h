#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>

#include "ridgeline/v1/client.pb.h"
#include "storage/agents.h"
#include "storage/queue.h"

namespace ridgeline::storage {

// Values by their column's name in the `results` view. The rest are NULL.
using ResultCells = std::map<std::string, Cell>;

// What ties a row to the other tables.
struct RowLinks {
  int64_t sweep_id = 0;
  std::optional<int64_t> result_id;  // A new one if absent.
  std::optional<int64_t> job_id;
  std::optional<std::string> import_key;
  std::optional<int64_t> device_snapshot;
  std::optional<int64_t> host_snapshot;
  std::optional<int64_t> ceilings_id;
};

// Takes a cell for each column of the view, of which the links replace the sweep's and `result_id`.
void InsertRow(Database& db, const RowLinks& links, std::vector<Cell> cells,
               const v1::Result& details);

// Adds a row's samples, conditions and operators.
void ReadDetails(Database& db, int64_t result_id, v1::Result& details);

v1::Value ValueOf(const Cell& cell);
Cell CellOf(const v1::Value& value);

// Stores a job's row, with the samples and provenance behind it.
void InsertResult(Database& db, const Job& job, const ResultCells& cells, const v1::Result& result,
                  const PlacedDevice& where);

bool WasCancelled(Database& db, int64_t job_id);

// Counts deleted ones too.
int64_t CountResultsEverStored(Database& db);

void DeleteResult(Database& db, int64_t result_id);
void DeleteResultOfJob(Database& db, int64_t job_id);
void DeleteResultsOfSweep(Database& db, int64_t sweep_id);

v1::RoundMedians GetRounds(Database& db, int64_t result_id);

// NotFound if no row has that `result_id`.
absl::StatusOr<v1::GetResultResponse> GetResult(Database& db, const v1::GetResultRequest& request);

}  // namespace ridgeline::storage
