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

// Stores a job's row, with the samples and provenance behind it.
void InsertResult(Database& db, const Job& job, const ResultCells& cells, const v1::Result& result,
                  const PlacedDevice& where);

// Counts deleted ones too.
int64_t CountResultsEverStored(Database& db);

void DeleteResultOfJob(Database& db, int64_t job_id);
void DeleteResultsOfSweep(Database& db, int64_t sweep_id);

// NotFound if no row has that `result_id`.
absl::StatusOr<v1::GetResultResponse> GetResult(Database& db, const v1::GetResultRequest& request);

}  // namespace ridgeline::storage
