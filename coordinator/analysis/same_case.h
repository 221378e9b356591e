#pragma once

#include <string>
#include <vector>

#include "coordinator/analysis/result_row.h"

namespace ridgeline {

// A row's cells in the form that is equal for the same case, whichever tool measured it:
//   model            a published one that llama-bench only describes, or that a file is named after
//   precision        `q4_k_m` for llama-bench's "Q4_K - Medium"
//   quantization     NULL for a stock recipe of GGUF's, however it was multiplied
//   kv_type          NULL for the precision's own
//   sequence_length  1 for a decode from an empty cache
std::vector<Cell> CaseCells(const ResultRow& row, const std::vector<std::string>& columns);

}  // namespace ridgeline
