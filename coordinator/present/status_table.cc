#include "coordinator/present/status_table.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <iostream>

#include "common/text/text.h"
#include "coordinator/analysis/result_check.h"

namespace ridgeline {
namespace {

void PrintForPeople(std::span<const v1::SweepStatus> statuses) {
  std::vector<std::vector<std::string>> rows;
  std::string notes;
  for (const v1::SweepStatus& status : statuses) {
    rows.push_back({std::to_string(status.sweep_id()), Shortened(Printable(status.name()), 24),
                    status.state(), absl::StrCat(FinishedCases(status), "/", status.total()),
                    status.has_seconds_left() ? HumanDuration(status.seconds_left()) : "",
                    absl::StrReplaceAll(status.submitted_at().substr(0, 16), {{"T", " "}}),
                    OutcomeText(status)});
    if (statuses.size() > 1) continue;
    if (!status.reason().empty()) {
      notes += Wrapped(Printable(absl::StrReplaceAll(status.reason(), {{"\n", " "}})));
    }
    if (status.has_deadline_at() && !status.has_finished_at())
      notes += "Its deadline is " + Printable(status.deadline_at()) + ".\n";
    notes += LeftOutText(status);
    for (const std::string& activity : status.activities()) notes += Wrapped(Printable(activity));
  }
  std::cout << AlignedTable({"id", "name", "state", "cases", "left", "submitted (UTC)", "outcome"},
                            rows)
            << notes;
}

}  // namespace

int64_t CasesWith(const v1::SweepStatus& status, const std::string& outcome) {
  const auto found = status.finished().find(outcome);
  return found == status.finished().end() ? 0 : found->second;
}

int64_t FinishedCases(const v1::SweepStatus& status) {
  int64_t finished = 0;
  for (const auto& [outcome, count] : status.finished()) finished += count;
  return finished;
}

std::string OutcomeText(const v1::SweepStatus& status) {
  std::vector<std::string> parts;
  for (const char* outcome : kResultStatuses) {
    const int64_t count = CasesWith(status, outcome);
    if (count > 0) parts.push_back(absl::StrCat(count, " ", outcome));
  }
  return absl::StrJoin(parts, ", ");
}

std::string LeftOutText(const v1::SweepStatus& status) {
  std::string text;
  for (const std::string& note : status.left_out())
    text += Wrapped("warning: left out " + Printable(note));
  return text;
}

void PrintStatuses(std::span<const v1::SweepStatus> statuses, Format format) {
  if (format == Format::kTable) return PrintForPeople(statuses);
  Columns columns = {col::kSweepId,  col::kSweepName, "state",    "reason",
                     "submitted_at", "finished_at",   "progress", "seconds_left",
                     "total",        "queued",        "running"};
  columns.insert(columns.end(), kResultStatuses.begin(), kResultStatuses.end());
  columns.insert(columns.end(), {"left_out", "deadline_at"});
  const auto writer = RowWriter::Create(format, columns, std::cout);
  for (const v1::SweepStatus& status : statuses) {
    std::vector<Cell> row = {
        status.sweep_id(),     status.name(),
        status.state(),        TextOrNull(status.reason()),
        status.submitted_at(), TextOrNull(status.finished_at()),
        status.progress(),     status.has_seconds_left() ? Cell(status.seconds_left()) : Cell(),
        status.total(),        status.total() - status.running() - FinishedCases(status),
        status.running()};
    for (const char* outcome : kResultStatuses) row.emplace_back(CasesWith(status, outcome));
    row.insert(row.end(), {TextOrNull(absl::StrJoin(status.left_out(), " | ")),
                           TextOrNull(status.deadline_at())});
    writer->Write(row);
  }
  writer->Finish();
}

}  // namespace ridgeline
