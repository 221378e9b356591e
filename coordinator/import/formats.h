#pragma once

#include <nlohmann/json_fwd.hpp>

#include "coordinator/import/foreign_file.h"
#include "coordinator/import/text_table.h"

// A reader for each tool. They throw LineError. A row has its tool's own `tokens_per_sec`, and any
// mean in `latency_mean_s`.
namespace ridgeline {

// These give nothing if the text has no such table.
std::optional<ForeignFile> ReadStudyTable(std::string_view text);
std::optional<ForeignFile> ReadLlamaBenchTable(std::string_view text);
std::optional<ForeignFile> ReadLlamaBenchSql(std::string_view text);
std::optional<ForeignFile> ReadBatchedBenchTable(std::string_view text);
std::optional<ForeignFile> ReadResultsTable(std::string_view text);

// A JSON object, by the line that it starts on.
using JsonObjects = std::vector<std::pair<int64_t, nlohmann::json>>;

ForeignFile ReadLlamaBenchJson(const JsonObjects& tests);
ForeignFile ReadBatchedBenchJson(const JsonObjects& tests);
ForeignFile ReadVllmBench(const JsonObjects& runs);
ForeignFile ReadGuideLlm(const JsonObjects& reports);
ForeignFile ReadOptimumBenchmark(const JsonObjects& benchmarks);

// Within its limit, every count of tokens fits an integer.
void CheckSizes(const ForeignRow& row);

}  // namespace ridgeline
