#pragma once

#include <span>
#include <string>

#include "common/text/row_writer.h"
#include "ridgeline/v1/client.pb.h"

namespace ridgeline {

int64_t FinishedCases(const v1::SweepStatus& status);
int64_t CasesWith(const v1::SweepStatus& status, const std::string& outcome);

// "18 ok, 2 failed"
std::string OutcomeText(const v1::SweepStatus& status);

// A warning for each device that could not take part.
std::string LeftOutText(const v1::SweepStatus& status);

// Prints a row for each sweep.
void PrintStatuses(std::span<const v1::SweepStatus> statuses, Format format);

}  // namespace ridgeline
