#include "storage/results.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <cmath>

#include "measure/columns.h"
#include "measure/statistics.h"
#include "storage/ceilings.h"
#include "storage/snapshots.h"
#include "storage/stored_secrets.h"

namespace ridgeline::storage {
namespace {

// Many to a statement, since running one costs more than a row.
void InsertSamples(Database& db, int64_t id, const v1::Result& result) {
  constexpr int kAtOnce = 20;
  for (int first = 0; first < result.samples_size(); first += kAtOnce) {
    std::string sql =
        "INSERT INTO samples (result_id, position, round, unix_ns, latency_s) VALUES ";
    Database::Arguments values;
    for (int i = first; i < std::min(first + kAtOnce, result.samples_size()); ++i) {
      const v1::Sample& sample = result.samples(i);
      sql += i == first ? "(?, ?, ?, ?, ?)" : ", (?, ?, ?, ?, ?)";
      values.insert(values.end(),
                    {id, int64_t{i}, sample.round(), sample.unix_ns(), sample.latency_s()});
    }
    db.Execute(sql, values);
  }
  for (int i = 0; i < result.samples_size(); ++i) {
    const v1::Sample& request = result.samples(i);
    if (request.tokens() == 0 && request.error().empty()) continue;
    db.Execute(
        "UPDATE samples SET ttft_s = nullif(?, 0), tokens = nullif(?, 0), error = nullif(?, '')"
        " WHERE result_id = ? AND position = ?",
        {request.ttft_s(), request.tokens(), request.error(), id, int64_t{i}});
  }
}

void InsertDetails(Database& db, int64_t id, const v1::Result& result) {
  InsertSamples(db, id, result);
  for (const auto& [name, value] : result.conditions()) {
    db.Execute("INSERT INTO conditions VALUES (?, ?, ?)", {id, name, value});
  }
  int64_t position = 0;
  for (const v1::OperatorProfile& op : result.operators()) {
    const auto judged = [&](const Cell& cell) { return op.has_bound() ? cell : Cell(); };
    const auto given = [](bool has, const Cell& cell) { return has ? cell : Cell(); };
    db.Execute(
        "INSERT INTO operators VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {id, position++, op.name(), op.launches(), op.seconds(), op.flops(), op.bytes(),
         judged(op.roof()), judged(op.roof_fraction()), judged(op.bound()),
         given(op.has_dram_bytes(), op.dram_bytes()), given(op.has_l2_hit_rate(), op.l2_hit_rate()),
         given(op.has_occupancy(), op.occupancy()),
         given(op.has_stall_reason(), op.stall_reason())});
  }
  if (result.has_trace()) db.Execute("INSERT INTO traces VALUES (?, ?)", {id, result.trace()});
}

void DeleteResultsWith(Database& db, const std::string& column, int64_t value) {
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
  sample.set_ttft_s(row.Real(3));
  sample.set_tokens(row.Integer(4));
  sample.set_error(row.Text(5));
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
  if (!row.IsNull(8)) op.set_dram_bytes(row.Real(8));
  if (!row.IsNull(9)) op.set_l2_hit_rate(row.Real(9));
  if (!row.IsNull(10)) op.set_occupancy(row.Real(10));
  if (!row.IsNull(11)) op.set_stall_reason(row.Text(11));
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

// Some of the view's columns, as one statement names and binds them.
class ColumnSet {
 public:
  // `extras` are bound first.
  ColumnSet(std::vector<std::string> extras, const std::vector<std::string>& columns) {
    for (const std::string& column : columns) {
      indices_.push_back(FindColumn(column)->index);
      extras.push_back(column);
    }
    names = "(" + absl::StrJoin(extras, ", ") + ")";
    marks = "(" + absl::StrJoin(std::vector<std::string>(extras.size(), "?"), ", ") + ")";
  }

  Database::Arguments Bind(Database::Arguments extras, const std::vector<Cell>& cells) const {
    extras.reserve(extras.size() + indices_.size());
    for (const size_t index : indices_) extras.emplace_back(cells[index]);
    return extras;
  }

  std::string names;
  std::string marks;

 private:
  std::vector<size_t> indices_;
};

int64_t Intern(Database& db, const char* table, const ColumnSet& set,
               const Database::Arguments& values) {
  const auto id = db.Integer(
      absl::StrCat("SELECT id FROM ", table, " WHERE ", set.names, " IS ", set.marks), values);
  return id ? *id
            : db.Insert(absl::StrCat("INSERT INTO ", table, set.names, " VALUES ", set.marks),
                        values);
}

// Another tool's device has only a name. One with no name is known to be the same only in its file.
std::string DeviceKey(const std::vector<Cell>& cells, int64_t sweep_id) {
  const auto text = [&](const Column& column) {
    const auto* value = std::get_if<std::string>(&cells[column.index]);
    return value != nullptr ? *value : "";
  };
  if (!text(col::kDeviceId).empty()) return text(col::kDeviceId);
  return absl::StrCat(
      text(col::kDeviceName).empty() ? absl::StrCat("\n", sweep_id) : text(col::kDeviceName), "\n",
      text(col::kBackend));
}

std::vector<std::string> OwnColumns() {
  std::vector<std::string> columns = ColumnNames();
  std::erase_if(columns, [](const std::string& name) {
    return FindColumn(name)->of == Of::kSweep || name == col::kSweepId || name == col::kResultId;
  });
  return columns;
}

v1::Setup ProbedSetup(v1::Setup setup, const v1::Result& result) {
  if (!result.probed_precision().empty()) setup.set_precision(result.probed_precision());
  return setup;
}

}  // namespace

void InsertRow(Database& db, const RowLinks& links, std::vector<Cell> cells,
               const v1::Result& details) {
  const std::optional<v1::Result> masked = MaskSecretsOfRow(cells, details);
  static const ColumnSet of_case({}, ColumnNames(Of::kCase));
  static const ColumnSet of_place({"device_key"}, ColumnNames(Of::kPlace));
  static const ColumnSet of_row(
      {col::kSweepId, col::kResultId, "job_id", "import_key", "device_snapshot", "host_snapshot",
       "ceilings_id", "shape", "case_id", "place_id", "recency"},
      OwnColumns());
  static const std::string insert =
      absl::StrCat("INSERT INTO result_rows", of_row.names, " VALUES ", of_row.marks);
  const auto recency = db.Integer(
      "SELECT round(1000 * coalesce(unixepoch(?, 'subsec'), unixepoch(submitted_at, 'subsec'))) "
      "FROM sweeps WHERE id = ?",
      {cells[col::kMeasuredAt.index], links.sweep_id});
  const int64_t id = db.Insert(
      insert, of_row.Bind({links.sweep_id, links.result_id, links.job_id, links.import_key,
                           links.device_snapshot, links.host_snapshot, links.ceilings_id,
                           details.has_shape() ? Argument(details.shape()) : Argument(Cell()),
                           Intern(db, "cases", of_case, of_case.Bind({}, cells)),
                           Intern(db, "places", of_place,
                                  of_place.Bind({DeviceKey(cells, links.sweep_id)}, cells)),
                           recency},
                          cells));
  InsertDetails(db, id, masked ? *masked : details);
}

void InsertResult(Database& db, const Job& job, const ResultCells& cells, const v1::Result& result,
                  const PlacedDevice& where) {
  std::vector<Cell> row(ResultColumns().size());
  for (const auto& [name, cell] : cells) {
    if (FindColumn(name) == nullptr) throw Failure(absl::InternalError("no column " + name));
    row[FindColumn(name)->index] = cell;
  }
  RowLinks links{.sweep_id = job.sweep_id,
                 .job_id = job.id,
                 .device_snapshot = SaveSnapshot(db, where.device),
                 .host_snapshot = SaveSnapshot(db, where.host)};
  if (result.has_ceilings()) {
    links.ceilings_id = SaveCeilings(db, where, ProbedSetup(job.setup, result), result.ceilings());
    db.Execute("INSERT OR IGNORE INTO ceilings_used VALUES (?, ?)",
               {job.sweep_id, links.ceilings_id});
  }
  InsertRow(db, links, row, result);
}

v1::Value ValueOf(const Cell& cell) {
  v1::Value value;
  if (const auto* integer = std::get_if<int64_t>(&cell)) value.set_integer(*integer);
  if (const auto* real = std::get_if<double>(&cell)) value.set_real(*real);
  if (const auto* text = std::get_if<std::string>(&cell)) value.set_text(*text);
  return value;
}

Cell CellOf(const v1::Value& value) {
  return value.has_integer() ? Cell(value.integer())
         : value.has_real()  ? Cell(value.real())
         : value.has_text()  ? Cell(value.text())
                             : Cell();
}

void ReadDetails(Database& db, int64_t result_id, v1::Result& details) {
  const auto each = [&](const char* sql, const std::function<void(const Row&)>& take) {
    db.Visit(sql, {result_id}, [&](const Row& row) {
      take(row);
      return true;
    });
  };
  each(
      "SELECT round, unix_ns, latency_s, ttft_s, tokens, error FROM samples WHERE result_id = ? "
      "ORDER BY position",
      [&](const Row& row) { *details.add_samples() = ReadSample(row); });
  each(
      "SELECT name, launches, seconds, flops, bytes, roof, roof_fraction, bound, dram_bytes, "
      "l2_hit_rate, occupancy, stall_reason FROM operators "
      "WHERE result_id = ? ORDER BY position",
      [&](const Row& row) { *details.add_operators() = ReadOperator(row); });
  each("SELECT name, value FROM conditions WHERE result_id = ?", [&](const Row& row) {
    (*details.mutable_conditions())[row.Text(0)] = row.IsNull(1) ? NAN : row.Real(1);
  });
}

void DeleteResult(Database& db, int64_t result_id) {
  DeleteResultsWith(db, col::kResultId, result_id);
}

bool WasCancelled(Database& db, int64_t job_id) {
  return db.Integer("SELECT status = 'cancelled' FROM result_rows WHERE job_id = ?", {job_id}) == 1;
}

int64_t CountResultsEverStored(Database& db) {
  return db.Integer("SELECT seq FROM sqlite_sequence WHERE name = 'result_rows'").value_or(0);
}

void DeleteResultOfJob(Database& db, int64_t job_id) {
  DeleteResultsWith(db, "job_id", job_id);
  db.Execute("DELETE FROM health_readings WHERE job_id = ?", {job_id});
}

void DeleteResultsOfSweep(Database& db, int64_t sweep_id) {
  DeleteResultsWith(db, col::kSweepId, sweep_id);
}

v1::RoundMedians GetRounds(Database& db, int64_t result_id) {
  const std::vector<Sample> samples = db.All(
      "SELECT round, latency_s FROM samples WHERE result_id = ? AND error IS NULL ORDER BY "
      "position",
      {result_id}, [](const Row& row) { return Sample{row.Integer(0), 0, row.Real(1)}; });
  v1::RoundMedians medians;
  medians.set_result_id(result_id);
  for (const auto& [round, latency_s] : RoundMedians(samples)) {
    medians.add_rounds(round);
    medians.add_latencies_s(latency_s);
  }
  return medians;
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

  v1::Result details;
  ReadDetails(db, id, details);
  found->mutable_samples()->Swap(details.mutable_samples());
  found->mutable_operators()->Swap(details.mutable_operators());
  found->mutable_conditions()->swap(*details.mutable_conditions());
  return *std::move(found);
}

}  // namespace ridgeline::storage
