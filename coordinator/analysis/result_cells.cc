#include "coordinator/analysis/result_cells.h"

#include <absl/strings/str_join.h>

#include <set>

#include "common/clock.h"
#include "common/conversions.h"
#include "common/device_rows.h"
#include "runner/measure/statistics.h"
#include "storage/result_query.h"

namespace ridgeline {
namespace {

using storage::ResultCells;

// The columns that `coordinator agents` and the view have in common.
ResultCells WhereCells(const storage::PlacedDevice& where) {
  const std::vector<std::string> columns = DeviceColumns();
  const std::vector<Cell> values = DeviceCells(where.device, where.host);
  ResultCells cells;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (storage::FindColumn(columns[i]) != nullptr) cells[columns[i]] = values[i];
  }
  return cells;
}

ResultCells WhatCells(const v1::Setup& setup, const v1::Work& work) {
  return {{"workload", "gpt2"},
          {"model", setup.model().name()},
          {"weights", setup.model().weights()},
          {"phase", work.phase()},
          {"precision", setup.precision()},
          {"kernels", setup.kernels()},
          {"threads", CountOrNull(setup.threads())},
          {"sequence_length", work.sequence_length()},
          {"batch_size", work.batch_size()},
          {"new_tokens", CountOrNull(work.new_tokens())}};
}

ResultCells TimeCells(const Case& c, const Summary& summary) {
  ResultCells cells = {{"latency_s", summary.median},
                       {"latency_mean_s", summary.mean},
                       {"latency_p90_s", CellOf(summary.p90)},
                       {"latency_p99_s", CellOf(summary.p99)},
                       {"tokens_per_sec", TokensPerLatency(c) / summary.median}};
  if (summary.interval) {
    cells["latency_low_s"] = summary.interval->low;
    cells["latency_high_s"] = summary.interval->high;
  }
  return cells;
}

}  // namespace

ResultCells CellsOf(const storage::Job& job, const v1::Result& result,
                    const storage::PlacedDevice& where, absl::Time now) {
  std::vector<Sample> samples;
  for (const v1::Sample& sample : result.samples()) samples.push_back(FromProto(sample));
  std::set<std::string> flags(result.flags().begin(), result.flags().end());

  ResultCells cells = WhereCells(where);
  cells.merge(WhatCells(job.setup, job.work));
  cells["measured_at"] =
      FormatUtc(samples.empty() ? now : absl::FromUnixNanos(samples.back().unix_ns));
  cells["model_digest"] = TextOrNull(result.model_digest());
  cells["status"] = result.status();
  cells["error"] = TextOrNull(result.error());
  // A case that did not finish keeps its samples, but they make no figure.
  if (result.status() == "ok") {
    const Case c = FromProto(job.work);
    const Summary summary = Summarize(samples);
    cells.merge(TimeCells(c, summary));
    cells["samples"] = std::ssize(samples);
    cells["peak_memory_bytes"] = CountOrNull(result.peak_memory_bytes());
  }
  cells["flags"] = TextOrNull(absl::StrJoin(flags, ","));
  return cells;
}

}  // namespace ridgeline
