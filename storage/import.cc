#include "storage/import.h"

#include <absl/strings/str_cat.h>

#include <cmath>

#include "common/text/key_values.h"
#include "measure/columns.h"
#include "measure/keys.h"
#include "storage/ceilings.h"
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

int64_t IntegerAt(const std::vector<Cell>& cells, const Column& column) {
  const auto* integer = std::get_if<int64_t>(&cells[column.index]);
  return integer != nullptr ? *integer : 0;
}

// A sweep with jobs takes rows only from them. An export may still know more, as after a restore.
absl::Status CheckOwnResult(Database& db, int64_t sweep_id, const std::string& key,
                            const std::vector<Cell>& cells) {
  if (db.Integer("SELECT 1 FROM result_rows WHERE job_id = CAST(? AS INTEGER) AND sweep_id = ? AND "
                 "(status = 'ok' OR ? != 'ok')",
                 {key.substr(key.rfind('/') + 1), sweep_id, cells[col::kStatus.index]})) {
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
    columns_.push_back(FindColumn(column)->index);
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
    const Column& column = *ResultColumns()[columns_[i]];
    // No column holds a negative number.
    const bool fits = value.has_text() ? !column.is_numeric()
                      : value.has_real()
                          ? column.is_numeric() && std::isfinite(value.real()) && value.real() >= 0
                          : !value.has_integer() || (column.is_numeric() && value.integer() >= 0);
    if (!fits) return Broken(absl::StrCat("a row has an impossible ", column.name));
    cells[columns_[i]] = CellOf(value);
  }
  const auto has = [&](const Column& column) { return cells[column.index].index() != 0; };
  // An export of the first release has none. Its rows get what the migration would give them.
  if (std::ranges::count(columns_, col::kKvType.index) == 0 && has(col::kAgent) &&
      has(col::kModel)) {
    const Cell& precision = cells[col::kPrecision.index];
    const bool in_halves = precision == Cell("fp16") || precision == Cell("bf16");
    cells[col::kKvType.index] = in_halves ? precision : Cell("fp32");
  }
  if (std::ranges::count(columns_, col::kEngine.index) == 0 && has(col::kAgent))
    cells[col::kEngine.index] = "ridgeline";
  if (std::ranges::count(columns_, col::kCostBasis.index) == 0 && has(col::kFlops) &&
      has(col::kModel)) {
    cells[col::kCostBasis.index] = "architecture";
    if (has(col::kRoofFraction)) cells[col::kCeilingBasis.index] = kMeasuredBasis;
  }
  const bool is_matmul = cells[col::kWorkload.index] == Cell("matmul");
  const bool is_borrowed =
      has(col::kCeilingBasis) && cells[col::kCeilingBasis.index] != Cell(kMeasuredBasis);
  const bool sound =
      has(col::kStatus) &&
      (cells[col::kStatus.index] != Cell("ok") ||
       has(is_matmul ? col::kGflopsPerSec : col::kTokensPerSec)) &&
      has(col::kLatencyLowS) == has(col::kLatencyHighS) &&
      (!has(col::kLatencyLowS) || has(col::kLatencyS)) &&
      (!has(col::kRoofFraction) ||
       ((has(col::kLatencyS) || is_borrowed) && has(col::kTokensPerSec) &&
        has(col::kPeakGflopsPerSec) && has(col::kPeakGbytesPerSec))) &&
      (!has(col::kLabels) || db_.Integer("SELECT json_valid(?)", {cells[col::kLabels.index]}) == 1);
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
  const int64_t stored_sweep = IntegerAt(stored, col::kSweepId);
  const bool stays = db_.Integer("SELECT source = ? FROM sweeps WHERE id = ?",
                                 {stored[col::kSource.index], links.sweep_id}) == 1;
  const auto is_alike = [&](const Column* column) {
    return column->of == Of::kSweep || column == &col::kSweepId || column == &col::kResultId ||
           stored[column->index] == cells[column->index];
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
  const bool differs = std::ranges::any_of(ResultColumns(), [&](const Column* column) {
    const size_t i = column->index;
    return column->of != Of::kSweep && stored[i] != cells[i] &&
           (!column->is_numeric() || stored[i].index() == 0);
  });
  // A copy in a format without samples must not take the place of one that has them.
  if (!differs || IntegerAt(cells, col::kSamples) < IntegerAt(stored, col::kSamples)) {
    db_.Execute("UPDATE result_rows SET import_key = ? WHERE result_id = ?",
                {links.import_key, stored_id});
    return false;
  }
  DeleteResult(db_, stored_id);
  links.sweep_id = IntegerAt(stored, col::kSweepId);
  links.result_id = stored_id;
  outcome_.set_replaced(outcome_.replaced() + 1);
  return true;
}

// Whether another tool's row now has costs, or exact ones for estimated ones.
static bool GainsCosts(const std::vector<Cell>& stored, const std::vector<Cell>& cells) {
  const Cell& before = stored[col::kCostBasis.index];
  const Cell& now = cells[col::kCostBasis.index];
  return stored[col::kAgent.index].index() == 0 && now.index() != 0 &&
         (before.index() == 0 || (before == Cell("estimate") && now == Cell("header")));
}

bool Importer::MakeRoom(const std::vector<Cell>& cells, RowLinks& links) {
  const std::string key = *links.import_key;
  const auto stored = db_.First(
      "SELECT result_id, status != 'ok' AND (?2 = 'ok' OR ?3 > measured_at) FROM result_rows WHERE "
      "import_key = ?1",
      {key, cells[col::kStatus.index], cells[col::kMeasuredAt.index]},
      [](const Row& row) { return std::pair(row.Integer(0), row.Integer(1) != 0); });
  if (!stored) {
    if (HasRevision(db_, key)) return false;
    if (const auto earlier = FindUnrevised(db_, key)) return Revises(*earlier, cells, links);
    if (const auto first = FindFirstReading(db_, key)) return Corrects(*first, cells, links);
    outcome_.set_added(outcome_.added() + 1);
  } else if (stored->second) {
    DeleteResult(db_, stored->first);
    outcome_.set_replaced(outcome_.replaced() + 1);
  } else if (GainsCosts(StoredCells(stored->first), cells)) {
    return Corrects(stored->first, cells, links);
  }
  return !stored || stored->second;
}

absl::Status Importer::AddResult(const v1::ExportedResult& result) {
  const absl::StatusOr<std::vector<Cell>> cells = CellsOf(result.row());
  if (!cells.ok()) return cells.status();
  const auto sweep = sweeps_.find(IntegerAt(*cells, col::kSweepId));
  const int64_t id = IntegerAt(*cells, col::kResultId);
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
