#include "storage/results.h"

#include <absl/strings/str_cat.h>

#include "storage/result_query.h"

namespace ridgeline::storage {

void InsertResult(Database& db, const Job& job, const ResultCells& cells, const v1::Result& result,
                  const PlacedDevice& where) {
  std::string columns = "sweep_id, job_id, device_snapshot, host_snapshot, shape";
  std::string marks = "?, ?, ?, ?, ?";
  Database::Arguments values = {job.sweep_id, job.id, SaveSnapshot(db, where.device),
                                SaveSnapshot(db, where.host),
                                result.has_shape() ? Argument(result.shape()) : Argument(Cell())};
  for (const auto& [name, cell] : cells) {
    if (FindColumn(name) == nullptr) throw Failure(absl::InternalError("no column " + name));
    absl::StrAppend(&columns, ", ", name);
    marks += ", ?";
    values.emplace_back(cell);
  }
  const int64_t id = db.Insert(
      absl::StrCat("INSERT INTO result_rows (", columns, ") VALUES (", marks, ")"), values);

  int64_t position = 0;
  for (const v1::Sample& sample : result.samples()) {
    db.Execute("INSERT INTO samples VALUES (?, ?, ?, ?, ?)",
               {id, position++, sample.round(), sample.unix_ns(), sample.latency_s()});
  }
}

absl::StatusOr<v1::GetResultResponse> GetResult(Database& db, int64_t result_id) {
  std::optional<v1::GetResultResponse> found = db.First(
      "SELECT shape, device.message, host.message FROM result_rows"
      " LEFT JOIN snapshots device ON device.id = device_snapshot"
      " LEFT JOIN snapshots host ON host.id = host_snapshot WHERE result_id = ?",
      {result_id}, [](const Row& row) {
        v1::GetResultResponse response;
        if (!row.IsNull(0)) *response.mutable_shape() = row.Proto<v1::Shape>(0);
        *response.mutable_device() = row.Proto<v1::Device>(1);
        *response.mutable_host() = row.Proto<v1::Host>(2);
        return response;
      });
  if (!found) return absl::NotFoundError(absl::StrCat("there is no result ", result_id));

  db.Visit("SELECT round, unix_ns, latency_s FROM samples WHERE result_id = ? ORDER BY position",
           {result_id}, [&](const Row& row) {
             v1::Sample& sample = *found->add_samples();
             sample.set_round(row.Integer(0));
             sample.set_unix_ns(row.Integer(1));
             sample.set_latency_s(row.Real(2));
             return true;
           });
  return *std::move(found);
}

}  // namespace ridgeline::storage
