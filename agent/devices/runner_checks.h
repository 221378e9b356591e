#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <vector>

#include "common/process/runner_process.h"
#include "platform/machine/system_files.h"

// Asking runners what they can do. Each check is a child process with a deadline, so a driver that
// crashes or hangs costs one device and not the agent.
namespace ridgeline {

// The folders in RIDGELINE_RUNNER_PATH, then the agent's own, then cuda and rocm in that.
std::vector<std::filesystem::path> RunnerFolders();

// The programs in these folders whose names start so, in the folders' order.
std::vector<std::filesystem::path> FindPrograms(const std::vector<std::filesystem::path>& folders,
                                                const char* prefix = "runner-");

absl::StatusOr<std::vector<Backend>> DescribeRunner(const RunnerCommand& runner,
                                                    absl::Duration timeout);

// Runs a tiny model on the device. `marker` exists meanwhile, so that a check which takes the whole
// machine down is not run again at every boot. An error gives the cause.
absl::Status CheckDevice(const RunnerCommand& runner, const Setup& setup, absl::Duration timeout,
                         const std::filesystem::path& marker, const SystemFiles& files);

}  // namespace ridgeline
