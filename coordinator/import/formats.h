#pragma once

#include "coordinator/import/foreign_file.h"
#include "coordinator/import/json_objects.h"
#include "coordinator/import/text_table.h"

// A reader for each tool. They throw LineError. A row has its tool's own `tokens_per_sec`, and any
// mean in `latency_mean_s`.
namespace ridgeline {

// These give nothing if the text has no such table.
std::optional<ForeignFile> ReadStudyTable(std::string_view text);
std::optional<ForeignFile> ReadLlamaBenchTable(std::string_view text);
std::optional<ForeignFile> ReadLlamaBenchSql(std::string_view text);
std::optional<ForeignFile> ReadBatchedBenchTable(std::string_view text);
std::optional<ForeignFile> ReadBenchyTable(std::string_view text);
std::optional<ForeignFile> ReadResultsTable(std::string_view text);

// llama-benchy's tables have llama-bench's headings too. `names_the_tool` is NamesBenchy of the
// text.
bool HeadsBenchyTable(const Headings& headings, bool names_the_tool);
bool NamesBenchy(std::string_view text);

bool IsVllmRun(const nlohmann::json& run);
bool IsSglangRun(const nlohmann::json& run);
bool IsGuideLlmReport(const nlohmann::json& report);

ForeignFile ReadLlamaBenchJson(const JsonObjects& tests);
ForeignFile ReadBatchedBenchJson(const JsonObjects& tests);
ForeignFile ReadVllmBench(const JsonObjects& runs);
ForeignFile ReadSglangBench(const JsonObjects& runs);
ForeignFile ReadGuideLlm(const JsonObjects& reports);
ForeignFile ReadOptimumBenchmark(const JsonObjects& benchmarks);

// Within its limit, every count of tokens fits an integer.
void CheckSizes(const ForeignRow& row);

}  // namespace ridgeline
