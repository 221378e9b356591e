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

// Runs on one set of prompts differ a little in their mean lengths, and are still one case.
class NearLengths {
 public:
  // The row, with the lengths of the first one seen that has both within 5% of its own, if either
  // row's are means.
  ResultRow Snapped(const ResultRow& row);

 private:
  struct Lengths {
    int64_t prompt = 0;
    int64_t answer = 0;
    bool are_means = false;
  };
  std::vector<Lengths> seen_;
};

}  // namespace ridgeline
