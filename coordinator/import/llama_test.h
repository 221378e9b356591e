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
  // The same GPUs, with the chip of each whose name does not say which it is.
  std::string gpus_with_chips;
  bool flash_attn_is_a_mode = false;  // And so 0 is not the default, which is -1.
};

// Whether llama-bench's JSON is known to have that name.
bool IsOfLlamaBench(const std::string& name);

// These throw LineError.
ForeignRow RowOfLlamaTest(const LlamaTest& test);
ForeignRow RowOfLlamaMarkdown(const Fields& row);

}  // namespace ridgeline
