#include "storage/export.h"

#include <absl/strings/str_cat.h>

#include <set>

#include "storage/result_query.h"
#include "storage/results.h"
#include "storage/sweeps.h"

namespace ridgeline::storage {
namespace {

v1::Record RecordOfSweep(Database& db, int64_t id) {
  const SweepRecord stored = GetSweep(db, id);
  v1::Record record;
  v1::ExportedSweep& sweep = *record.mutable_sweep();
  db.Visit("SELECT uid, source, file_text FROM sweeps WHERE id = ?", {id}, [&](const Row& row) {
    sweep.set_uid(row.Text(0));
    sweep.set_source(row.Text(1));
    sweep.set_file_text(row.Text(2));
    return false;
  });
  sweep.set_sweep_id(id);
  sweep.set_name(stored.name);
  sweep.set_file_name(stored.file_name);
  *sweep.mutable_method() = stored.method;
  sweep.set_reason(stored.reason);
  sweep.set_tags(stored.tags);
  sweep.set_each_class(stored.each_class);
  sweep.set_submitted_at(stored.submitted_at);
  sweep.set_started_at(stored.started_at);
  sweep.set_finished_at(stored.finished_at);
  for (const std::string& note : LeftOut(db, id)) sweep.add_left_out(note);
  return record;
}

class Exporter {
 public:
  Exporter(Database& db, const std::function<bool(v1::Record)>& send) : db_(db), send_(send) {}

  void Run(const Selection& selection) {
    const std::vector<std::string> columns = ColumnNames();
    v1::Record start;
    start.mutable_start()->mutable_columns()->Assign(columns.begin(), columns.end());
    Send(start);
    // In their own order, so that their new ids keep it.
    for (const int64_t id :
         db_.All("SELECT id FROM sweeps WHERE id IN (SELECT sweep_id FROM result_rows WHERE " +
                     selection.sql + ") ORDER BY id",
                 selection.arguments, [](const Row& row) { return row.Integer(0); })) {
      Send(RecordOfSweep(db_, id));
    }
    v1::Record end;
    v1::SeriesEnd& count = *end.mutable_end();
    db_.Visit(
        absl::StrCat("SELECT result_id, coalesce(import_key, uid || '/' || job_id), "
                     "device_snapshot, host_snapshot,"
                     " (SELECT snapshot FROM ceilings WHERE ceilings.id = ceilings_id), shape,"
                     " (SELECT trace FROM traces WHERE traces.result_id = result_rows.result_id), ",
                     SelectList(columns), kResultsTable,
                     " WHERE result_id IN (SELECT result_id FROM result_rows WHERE ", selection.sql,
                     ") ORDER BY result_id"),
        selection.arguments, [&](const Row& row) {
          SendResult(row);
          count.set_results(count.results() + 1);
          return wanted_;
        });
    Send(end);
  }

 private:
  void Send(v1::Record record) { wanted_ = wanted_ && send_(std::move(record)); }

  // Sends it the first time. Returns `id`.
  template <typename Message>
  int64_t Share(int64_t id, Message* (v1::Snapshot::*field)()) {
    if (id == 0 || !shared_.insert(id).second) return id;
    v1::Record record;
    record.mutable_snapshot()->set_id(id);
    *(record.mutable_snapshot()->*field)() =
        db_.First("SELECT message FROM snapshots WHERE id = ?", {id},
                  [](const Row& row) { return row.Proto<Message>(0); })
            .value();
    Send(std::move(record));
    return id;
  }

  void SendResult(const Row& row) {
    constexpr int kFirstCell = 7;
    v1::Record record;
    v1::ExportedResult& result = *record.mutable_result();
    result.set_key(row.Text(1));
    result.set_device_snapshot(Share(row.Integer(2), &v1::Snapshot::mutable_device));
    result.set_host_snapshot(Share(row.Integer(3), &v1::Snapshot::mutable_host));
    result.set_ceilings_snapshot(Share(row.Integer(4), &v1::Snapshot::mutable_ceilings));
    v1::Result& details = *result.mutable_details();
    if (!row.IsNull(5)) *details.mutable_shape() = row.Proto<v1::Shape>(5);
    if (!row.IsNull(6)) *details.mutable_trace() = row.Proto<v1::Trace>(6);
    ReadDetails(db_, row.Integer(0), details);
    for (int i = kFirstCell; i < row.size(); ++i)
      *result.mutable_row()->add_values() = ValueOf(row.Value(i));
    Send(std::move(record));
  }

  Database& db_;
  const std::function<bool(v1::Record)>& send_;
  std::set<int64_t> shared_;
  bool wanted_ = true;
};

}  // namespace

absl::Status ExportResults(Database& db, const v1::ResultFilter& filter,
                           const std::function<bool(v1::Record)>& send) {
  const absl::StatusOr<Selection> selection = SelectionOf(db, filter);
  if (selection.ok()) Exporter(db, send).Run(*selection);
  return selection.status();
}

}  // namespace ridgeline::storage
