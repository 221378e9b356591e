#pragma once

#include "coordinator/import/foreign_file.h"
#include "coordinator/import/json_objects.h"
#include "coordinator/import/text_table.h"

// A reader for each tool. They throw LineError. A row has its tool's own `tokens_per_sec`, and any
// mean in `latency_mean_s`.
namespace ridgeline {

// It gives nothing if the text has no such table.
using TableReader = std::optional<ForeignFile>(std::string_view text);
// Whether an object has the keys that only this tool's have.
using ObjectTest = bool(const nlohmann::json& object);
using ObjectsReader = ForeignFile(const JsonObjects& objects);

struct ForeignFormat {
  std::string_view tool;  // For the list of what can be imported. Empty to be left out.
  TableReader* read_tables = nullptr;
  ObjectTest* owns = nullptr;
  ObjectsReader* read_objects = nullptr;
};

TableReader ReadStudyTable, ReadLlamaBenchTable, ReadResultsTable, ReadBatchedBenchTable,
    ReadBenchyTable, ReadSweepBenchTable, ReadAiperfTable, ReadOllamaTimes;
ObjectTest IsLlamaBenchTest, IsBatchedBenchTest, IsVllmRun, IsSglangRun, IsGuideLlmReport,
    IsOptimumBenchmark, IsBenchyReport, IsSweepBenchTest;
ObjectsReader ReadLlamaBenchJson, ReadBatchedBenchJson, ReadVllmBench, ReadSglangBench,
    ReadGuideLlm, ReadOptimumBenchmark, ReadBenchyJson, ReadSweepBenchJson;

// In the order in which they are tried, with all tables before any objects.
inline constexpr ForeignFormat kForeignFormats[] = {
    {"", ReadStudyTable},
    {"llama-bench", ReadLlamaBenchTable, IsLlamaBenchTest, ReadLlamaBenchJson},
    {"", ReadResultsTable},
    {"llama-batched-bench", ReadBatchedBenchTable, IsBatchedBenchTest, ReadBatchedBenchJson},
    {"llama-sweep-bench", ReadSweepBenchTable, IsSweepBenchTest, ReadSweepBenchJson},
    {"llama-benchy", ReadBenchyTable, IsBenchyReport, ReadBenchyJson},
    {"ollama run --verbose", ReadOllamaTimes},
    {"AIPerf", ReadAiperfTable},
    {"vllm bench serve", nullptr, IsVllmRun, ReadVllmBench},
    {"SGLang's bench_serving", nullptr, IsSglangRun, ReadSglangBench},
    {"GuideLLM", nullptr, IsGuideLlmReport, ReadGuideLlm},
    {"optimum-benchmark", nullptr, IsOptimumBenchmark, ReadOptimumBenchmark},
};

// Only for a text that has no table.
TableReader ReadLlamaBenchSql;

// llama-benchy's tables have llama-bench's headings too. NamesBenchy gives `names_the_tool`.
bool HeadsBenchyTable(const Headings& headings, bool names_the_tool);
bool NamesBenchy(std::string_view text);

// Within its limit, every count of tokens fits an integer.
void CheckSizes(const ForeignRow& row);

}  // namespace ridgeline
