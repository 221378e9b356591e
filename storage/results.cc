#include "storage/results.h"

#include <absl/strings/str_cat.h>

#include "storage/ceilings.h"
#include "storage/result_query.h"

namespace ridgeline::storage {
namespace {

void InsertDetails(Database& db, int64_t id, const v1::Result& result) {
  int64_t position = 0;
  for (const v1::Sample& sample : result.samples()) {
    db.Execute("INSERT INTO samples VALUES (?, ?, ?, ?, ?)",
               {id, position++, sample.round(), sample.unix_ns(), sample.latency_s()});
  }
  for (const auto& [name, value] : result.conditions()) {
    db.Execute("INSERT INTO conditions VALUES (?, ?, ?)", {id, name, value});
  }
  position = 0;
  for (const v1::OperatorProfile& op : result.operators()) {
    const auto judged = [&](const Cell& cell) { return op.has_bound() ? cell : Cell(); };
    db.Execute("INSERT INTO operators VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               {id, position++, op.name(), op.launches(), op.seconds(), op.flops(), op.bytes(),
                judged(op.roof()), judged(op.roof_fraction()), judged(op.bound())});
  }
  if (result.has_trace()) db.Execute("INSERT INTO traces VALUES (?, ?)", {id, result.trace()});
}

void DeleteResultsWith(Database& db, const char* column, int64_t value) {
  for (const char* table : {"samples", "conditions", "operators", "traces", "result_rows"}) {
    db.Execute(absl::StrCat("DELETE FROM ", table,
                            " WHERE result_id IN"
                            " (SELECT result_id FROM result_rows WHERE ",
                            column, " = ?)"),
               {value});
  }
}

v1::Sample ReadSample(const Row& row) {
  v1::Sample sample;
  sample.set_round(row.Integer(0));
  sample.set_unix_ns(row.Integer(1));
  sample.set_latency_s(row.Real(2));
  return sample;
}

v1::OperatorProfile ReadOperator(const Row& row) {
  v1::OperatorProfile op;
  op.set_name(row.Text(0));
  op.set_launches(row.Real(1));
  op.set_seconds(row.Real(2));
  op.set_flops(row.Real(3));
  op.set_bytes(row.Real(4));
  if (!row.IsNull(7)) {
    op.set_roof(row.Text(5));
    op.set_roof_fraction(row.Real(6));
    op.set_bound(row.Text(7));
  }
  return op;
}

v1::GetResultResponse ReadProvenance(const Row& row) {
  v1::GetResultResponse response;
  if (!row.IsNull(0)) *response.mutable_shape() = row.Proto<v1::Shape>(0);
  *response.mutable_device() = row.Proto<v1::Device>(1);
  *response.mutable_host() = row.Proto<v1::Host>(2);
  if (!row.IsNull(3)) *response.mutable_ceilings() = row.Proto<v1::Ceilings>(3);
  if (!row.IsNull(4)) *response.mutable_trace() = row.Proto<v1::Trace>(4);
  return response;
}

}  // namespace

void InsertResult(Database& db, const Job& job, const ResultCells& cells, const v1::Result& result,
                  const PlacedDevice& where) {
  std::string columns = "sweep_id, job_id, device_snapshot, host_snapshot, shape, ceilings_id";
  std::string marks = "?, ?, ?, ?, ?, ?";
  Database::Arguments values = {
      job.sweep_id,
      job.id,
      SaveSnapshot(db, where.device),
      SaveSnapshot(db, where.host),
      result.has_shape() ? Argument(result.shape()) : Argument(Cell()),
      result.has_ceilings() ? Cell(SaveCeilings(db, where, job.setup, result.ceilings())) : Cell()};
  for (const auto& [name, cell] : cells) {
    if (FindColumn(name) == nullptr) throw Failure(absl::InternalError("no column " + name));
    absl::StrAppend(&columns, ", ", name);
    marks += ", ?";
    values.emplace_back(cell);
  }
  const std::string sql =
      absl::StrCat("INSERT INTO result_rows (", columns, ") VALUES (", marks, ")");
  InsertDetails(db, db.Insert(sql, values), result);
}

int64_t CountResultsEverStored(Database& db) {
  return db.Integer("SELECT seq FROM sqlite_sequence WHERE name = 'result_rows'").value_or(0);
}

void DeleteResultOfJob(Database& db, int64_t job_id) { DeleteResultsWith(db, "job_id", job_id); }

void DeleteResultsOfSweep(Database& db, int64_t sweep_id) {
  DeleteResultsWith(db, "sweep_id", sweep_id);
}

absl::StatusOr<v1::GetResultResponse> GetResult(Database& db, const v1::GetResultRequest& request) {
  const int64_t id = request.result_id();
  std::optional<v1::GetResultResponse> found = db.First(
      "SELECT shape, device.message, host.message, measured.message,"
      " (SELECT trace FROM traces WHERE result_id = ?1 AND ?2) FROM result_rows"
      " LEFT JOIN snapshots device ON device.id = device_snapshot"
      " LEFT JOIN snapshots host ON host.id = host_snapshot"
      " LEFT JOIN ceilings ON ceilings.id = ceilings_id"
      " LEFT JOIN snapshots measured ON measured.id = ceilings.snapshot WHERE result_id = ?1",
      {id, int64_t{request.with_trace()}}, ReadProvenance);
  if (!found) return absl::NotFoundError(absl::StrCat("there is no result ", id));

  const auto samples =
      db.All("SELECT round, unix_ns, latency_s FROM samples WHERE result_id = ? ORDER BY position",
             {id}, ReadSample);
  found->mutable_samples()->Assign(samples.begin(), samples.end());
  const auto operators = db.All(
      "SELECT name, launches, seconds, flops, bytes, roof, roof_fraction, bound FROM operators"
      " WHERE result_id = ? ORDER BY position",
      {id}, ReadOperator);
  found->mutable_operators()->Assign(operators.begin(), operators.end());
  const auto conditions =
      db.All("SELECT name, value FROM conditions WHERE result_id = ?", {id},
             [](const Row& row) { return std::pair(row.Text(0), row.Real(1)); });
  found->mutable_conditions()->insert(conditions.begin(), conditions.end());
  return *std::move(found);
}

}  // namespace ridgeline::storage
