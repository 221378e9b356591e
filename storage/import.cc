#include "storage/import.h"

#include <absl/strings/str_cat.h>

#include <cmath>

#include "common/text/key_values.h"
#include "storage/ceilings.h"
#include "storage/columns.h"
#include "storage/import_keys.h"
#include "storage/result_query.h"
#include "storage/snapshots.h"
#include "storage/sweeps.h"

namespace ridgeline::storage {
namespace {

// Far from where the next id would overflow.
constexpr int64_t kLargestId = int64_t{1} << 48;

absl::Status Broken(std::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat(what, "; export it again"));
}

int64_t IntegerAt(const std::vector<Cell>& cells, const char* column) {
  const auto* integer = std::get_if<int64_t>(&cells[IndexOfColumn(column)]);
  return integer != nullptr ? *integer : 0;
}

// A sweep with jobs takes rows only from them. An export can still know more, as after a backup was
// restored.
absl::Status CheckOwnResult(Database& db, int64_t sweep_id, const std::string& key,
                            const std::vector<Cell>& cells) {
  if (db.Integer("SELECT 1 FROM result_rows WHERE job_id = CAST(? AS INTEGER) AND sweep_id = ? AND "
                 "(status = 'ok' OR ? != 'ok')",
                 {key.substr(key.rfind('/') + 1), sweep_id, cells[IndexOfColumn("status")]})) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "it has results that sweep ", sweep_id,
      ", which ran here, lacks; import it into another database, or `coordinator delete ", sweep_id,
      "` first"));
}

}  // namespace

Importer::Importer(Database& db, std::string now)
    : db_(db),
      now_(std::move(now)),
      keeps_ids_(!db.Integer("SELECT seq FROM sqlite_sequence WHERE name = 'sweeps'")) {}

absl::Status Importer::Start(const v1::SeriesStart& start) {
  for (const std::string& column : start.columns()) {
    if (FindColumn(column) == nullptr)
      return absl::InvalidArgumentError("it has the column '" + column +
                                        "' of a later release; upgrade the coordinator");
    columns_.push_back(IndexOfColumn(column));
  }
  return absl::OkStatus();
}

absl::Status Importer::AddSweep(const v1::ExportedSweep& sweep) {
  if (sweep.uid().empty() || sweep.sweep_id() <= 0 || sweep.sweep_id() > kLargestId ||
      sweeps_.contains(sweep.sweep_id()))
    return Broken("a sweep has no identity of its own");
  if (!KeyValuesIn(sweep.tags())) return Broken("a sweep's tags are no JSON object");
  Sweep& local = sweeps_[sweep.sweep_id()];
  if (const auto id = db_.Integer("SELECT id FROM sweeps WHERE uid = ? OR (uid = ? AND name = ?)",
                                  {sweep.uid(), sweep.first_uid(), sweep.name()})) {
    local = {.id = *id, .ran_here = GetSweep(db_, *id).state != kImported};
    return absl::OkStatus();
  }
  local.is_new = true;
  local.id = db_.Insert(
      "INSERT INTO sweeps (id, uid, idempotency_key, name, source, file_name, file_text, embedded, "
      "method, state, reason, submitted_at, started_at, finished_at, tags, each_class)"
      " VALUES (?1, ?2, lower(hex(randomblob(16))), ?3, ?4, ?5, ?6, 0, ?7, 'imported', nullif(?8, "
      "''),"
      " coalesce(nullif(?9, ''), ?12), nullif(?10, ''), coalesce(nullif(?11, ''), ?12),"
      " nullif(?13, ''), nullif(?14, 0))",
      {keeps_ids_ ? Cell(sweep.sweep_id()) : Cell(), sweep.uid(), sweep.name(), sweep.source(),
       sweep.file_name(), sweep.file_text(), sweep.method(), sweep.reason(), sweep.submitted_at(),
       sweep.started_at(), sweep.finished_at(), now_, sweep.tags(), int64_t{sweep.each_class()}});
  for (const std::string& note : sweep.left_out()) AddLeftOut(db_, local.id, note);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Cell>> Importer::CellsOf(const v1::Row& row) const {
  if (row.values_size() != std::ssize(columns_)) return Broken("a row does not fit the columns");
  std::vector<Cell> cells(ResultColumns().size());
  for (int i = 0; i < row.values_size(); ++i) {
    const v1::Value& value = row.values(i);
    const Column& column = ResultColumns()[columns_[i]];
    // No column holds a negative number.
    const bool fits = value.has_text() ? !column.numeric
                      : value.has_real()
                          ? column.numeric && std::isfinite(value.real()) && value.real() >= 0
                          : !value.has_integer() || (column.numeric && value.integer() >= 0);
    if (!fits) return Broken(absl::StrCat("a row has an impossible ", column.name));
    cells[columns_[i]] = CellOf(value);
  }
  const auto has = [&](const char* column) { return cells[IndexOfColumn(column)].index() != 0; };
  // An export of the first release has none. Its rows get what the migration would give them.
  if (std::ranges::count(columns_, IndexOfColumn("kv_type")) == 0 && has("agent") && has("model")) {
    const Cell& precision = cells[IndexOfColumn("precision")];
    const bool in_halves = precision == Cell("fp16") || precision == Cell("bf16");
    cells[IndexOfColumn("kv_type")] = in_halves ? precision : Cell("fp32");
  }
  if (std::ranges::count(columns_, IndexOfColumn("engine")) == 0 && has("agent"))
    cells[IndexOfColumn("engine")] = "ridgeline";
  const bool is_matmul = cells[IndexOfColumn("workload")] == Cell("matmul");
  const bool sound =
      has("status") &&
      (cells[IndexOfColumn("status")] != Cell("ok") ||
       has(is_matmul ? "gflops_per_sec" : "tokens_per_sec")) &&
      has("latency_low_s") == has("latency_high_s") &&
      (!has("latency_low_s") || has("latency_s")) &&
      (!has("roof_fraction") || (has("latency_s") && has("tokens_per_sec") &&
                                 has("peak_gflops_per_sec") && has("peak_gbytes_per_sec"))) &&
      (!has("labels") ||
       db_.Integer("SELECT json_valid(?)", {cells[IndexOfColumn("labels")]}) == 1);
  if (!sound) return Broken("a row's figures do not belong together");
  return cells;
}

std::vector<Cell> Importer::StoredCells(int64_t result_id) const {
  std::vector<Cell> stored(ResultColumns().size());
  db_.Visit(
      absl::StrCat("SELECT ", SelectList(ColumnNames()), kResultsTable, " WHERE result_id = ?"),
      {result_id}, [&](const Row& row) {
        for (int i = 0; i < row.size(); ++i) stored[i] = row.Value(i);
        return false;
      });
  return stored;
}

bool Importer::Revises(int64_t stored_id, const std::vector<Cell>& cells, RowLinks& links) {
  const std::vector<Cell> stored = StoredCells(stored_id);
  const int64_t stored_sweep = IntegerAt(stored, "sweep_id");
  const bool stays = db_.Integer("SELECT source = ? FROM sweeps WHERE id = ?",
                                 {stored[IndexOfColumn("source")], links.sweep_id}) == 1;
  const auto is_alike = [&](const Column& column) {
    const size_t i = IndexOfColumn(column.name);
    return column.of == Column::Of::kSweep || column.name == "sweep_id" ||
           column.name == "result_id" || stored[i] == cells[i];
  };
  if (stays && std::ranges::all_of(ResultColumns(), is_alike)) {
    db_.Execute("UPDATE result_rows SET import_key = ? WHERE result_id = ?",
                {links.import_key, stored_id});
    return false;
  }
  DeleteResult(db_, stored_id);
  links.result_id = stored_id;
  if (stays) links.sweep_id = stored_sweep;
  if (!stays) shrunk_.insert(stored_sweep);
  outcome_.set_replaced(outcome_.replaced() + 1);
  return true;
}

bool Importer::Corrects(int64_t stored_id, const std::vector<Cell>& cells, RowLinks& links) {
  const std::vector<Cell> stored = StoredCells(stored_id);
  // The fingerprint covers the figures, so only words and gaps can be wrong.
  const bool differs = std::ranges::any_of(ResultColumns(), [&](const Column& column) {
    const size_t i = IndexOfColumn(column.name);
    return column.of != Column::Of::kSweep && stored[i] != cells[i] &&
           (!column.numeric || stored[i].index() == 0);
  });
  // A copy in a format without samples must not take the place of one that has them.
  if (!differs || IntegerAt(cells, "samples") < IntegerAt(stored, "samples")) {
    db_.Execute("UPDATE result_rows SET import_key = ? WHERE result_id = ?",
                {links.import_key, stored_id});
    return false;
  }
  DeleteResult(db_, stored_id);
  links.sweep_id = IntegerAt(stored, "sweep_id");
  links.result_id = stored_id;
  outcome_.set_replaced(outcome_.replaced() + 1);
  return true;
}

bool Importer::MakeRoom(const std::vector<Cell>& cells, RowLinks& links) {
  const std::string key = *links.import_key;
  const auto stored = db_.First(
      "SELECT result_id, status != 'ok' AND (?2 = 'ok' OR ?3 > measured_at) FROM result_rows WHERE "
      "import_key = ?1",
      {key, cells[IndexOfColumn("status")], cells[IndexOfColumn("measured_at")]},
      [](const Row& row) { return std::pair(row.Integer(0), row.Integer(1) != 0); });
  if (!stored) {
    if (HasRevision(db_, key)) return false;
    if (const auto earlier = FindUnrevised(db_, key)) return Revises(*earlier, cells, links);
    if (const auto first = FindFirstReading(db_, key)) return Corrects(*first, cells, links);
    outcome_.set_added(outcome_.added() + 1);
  } else if (stored->second) {
    DeleteResult(db_, stored->first);
    outcome_.set_replaced(outcome_.replaced() + 1);
  }
  return !stored || stored->second;
}

absl::Status Importer::AddResult(const v1::ExportedResult& result) {
  const absl::StatusOr<std::vector<Cell>> cells = CellsOf(result.row());
  if (!cells.ok()) return cells.status();
  const auto sweep = sweeps_.find(IntegerAt(*cells, "sweep_id"));
  const int64_t id = IntegerAt(*cells, "result_id");
  if (sweep == sweeps_.end() || result.key().empty() || id <= std::exchange(last_result_id_, id) ||
      id > kLargestId)
    return Broken("a result is out of place");
  ++results_;
  if (sweep->second.ran_here) return CheckOwnResult(db_, sweep->second.id, result.key(), *cells);

  bool complete = true;
  const auto linked = [&](v1::Snapshot::KindCase kind, int64_t snapshot) -> std::optional<int64_t> {
    const auto found = snapshots_.find({kind, snapshot});
    if (found != snapshots_.end()) return found->second;
    complete = complete && snapshot == 0;
    return std::nullopt;
  };
  RowLinks links{.sweep_id = sweep->second.id,
                 .result_id = keeps_ids_ ? std::optional(id) : std::nullopt,
                 .import_key = SettleKey(db_, result.key(), *cells),
                 .device_snapshot = linked(v1::Snapshot::kDevice, result.device_snapshot()),
                 .host_snapshot = linked(v1::Snapshot::kHost, result.host_snapshot()),
                 .ceilings_id = linked(v1::Snapshot::kCeilings, result.ceilings_snapshot())};
  if (!complete) return Broken("a result lacks its provenance");
  if (!MakeRoom(*cells, links)) return absl::OkStatus();
  InsertRow(db_, links, *cells, result.details());
  grown_.insert(links.sweep_id);
  return absl::OkStatus();
}

absl::Status Importer::Add(const v1::Record& record) {
  if (ended_ || record.has_start() != columns_.empty())
    return Broken("its records are out of order");
  switch (record.kind_case()) {
    case v1::Record::kStart:
      return Start(record.start());
    case v1::Record::kSweep:
      return AddSweep(record.sweep());
    case v1::Record::kResult:
      return AddResult(record.result());
    case v1::Record::kSnapshot: {
      const v1::Snapshot& snapshot = record.snapshot();
      snapshots_[{snapshot.kind_case(), snapshot.id()}] =
          snapshot.has_ceilings() ? SaveImportedCeilings(db_, snapshot.ceilings())
          : snapshot.has_device() ? SaveSnapshot(db_, snapshot.device())
                                  : SaveSnapshot(db_, snapshot.host());
      return absl::OkStatus();
    }
    case v1::Record::kEnd:
      ended_ = true;
      return record.end().results() == results_ ? absl::OkStatus()
                                                : Broken("some of its results are missing");
    case v1::Record::KIND_NOT_SET:
      break;
  }
  return absl::InvalidArgumentError("it has a record of a later release; upgrade the coordinator");
}

absl::StatusOr<v1::ImportResultsResponse> Importer::Finish() {
  if (!ended_) return Broken("it is cut short");
  // Another file may have brought all of their results.
  for (const auto& [id, sweep] : sweeps_) {
    if (sweep.is_new && !grown_.contains(sweep.id)) DeleteSweep(db_, sweep.id);
  }
  for (const int64_t id : shrunk_) {
    if (!db_.Integer("SELECT 1 FROM result_rows WHERE sweep_id = ?", {id})) DeleteSweep(db_, id);
  }
  outcome_.set_known(results_ - outcome_.added() - outcome_.replaced());
  outcome_.mutable_sweep_ids()->Assign(grown_.begin(), grown_.end());
  return outcome_;
}

}  // namespace ridgeline::storage
