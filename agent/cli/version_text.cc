#include <absl/strings/str_cat.h>

#include "agent/cli/commands.h"
#include "agent/devices/runner_checks.h"
#include "common/text/text.h"

namespace ridgeline {

std::string EngineLines() {
  std::string lines;
  for (const std::filesystem::path& runner : FindPrograms(RunnerFolders())) {
    const auto backends = DescribeRunner({runner}, absl::Minutes(1));
    if (!backends.ok()) {
      absl::StrAppend(&lines, "\n",
                      Printable(absl::StrCat(runner.string(),
                                             " does not work: ", backends.status().message())));
      continue;
    }
    for (const Backend& backend : *backends)
      absl::StrAppend(&lines, "\n", Printable(backend.name + ": " + backend.engine_version));
  }
  return lines.empty() ? "\nno engine: no runner is installed beside the agent" : lines;
}

}  // namespace ridgeline
