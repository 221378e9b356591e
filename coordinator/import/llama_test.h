#pragma once

#include <vector>

#include "coordinator/import/foreign_file.h"
#include "coordinator/import/text_table.h"

namespace ridgeline {

// One test of llama-bench, under the names of its JSON, whichever format it came in.
struct LlamaTest {
  Fields fields;
  std::vector<double> samples_ns;
  Fields around;  // What the lines around a Markdown table add: the GPUs and the build.
  bool flash_attn_is_a_mode = false;  // And so 0 is not the default, which is -1.
};

// Throws LineError.
ForeignRow RowOfLlamaTest(const LlamaTest& test);

}  // namespace ridgeline
