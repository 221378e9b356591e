#pragma once

#include <absl/status/status.h>

#include <map>
#include <set>
#include <vector>

#include "ridgeline/v1/client.pb.h"
#include "storage/results.h"

namespace ridgeline::storage {

// Stores one series of records, in a write transaction that must be abandoned after an error. A
// database that has never had a sweep keeps the series' ids.
class Importer {
 public:
  // `now` stands in for times that the series lacks.
  Importer(Database& db, std::string now);

  // InvalidArgument: the record does not fit the series, or the columns.
  absl::Status Add(const v1::Record& record);
  // InvalidArgument: the series has not ended.
  absl::StatusOr<v1::ImportResultsResponse> Finish();

 private:
  struct Sweep {
    int64_t id = 0;
    bool is_new = false;
    bool ran_here = false;
  };

  absl::Status Start(const v1::SeriesStart& start);
  absl::Status AddSweep(const v1::ExportedSweep& sweep);
  absl::Status AddResult(const v1::ExportedResult& result);
  absl::StatusOr<std::vector<Cell>> CellsOf(const v1::Row& row) const;
  // Whether the result is to be stored. Removes a row that it replaces, and gives `links` the place
  // of one that it corrects.
  bool MakeRoom(const std::vector<Cell>& cells, RowLinks& links);
  bool Corrects(int64_t stored_id, const std::vector<Cell>& cells, RowLinks& links);
  bool Revises(int64_t stored_id, const std::vector<Cell>& cells, RowLinks& links);
  std::vector<Cell> StoredCells(int64_t result_id) const;

  Database& db_;
  std::string now_;
  bool keeps_ids_;
  std::vector<size_t> columns_;  // For each of the series', its index in the view.
  // These take the series' ids to this database's.
  std::map<int64_t, Sweep> sweeps_;
  std::map<std::pair<v1::Snapshot::KindCase, int64_t>, int64_t> snapshots_;
  std::set<int64_t> grown_;
  std::set<int64_t> shrunk_;  // Sweeps that lost a row to one of another source.
  int64_t results_ = 0;
  int64_t last_result_id_ = 0;
  bool ended_ = false;
  v1::ImportResultsResponse outcome_;
};

}  // namespace ridgeline::storage
