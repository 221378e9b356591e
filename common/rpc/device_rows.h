#pragma once

#include <string>
#include <vector>

#include "common/text/row_writer.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// A device as a row, for `agent devices` and `coordinator agents`.
std::vector<std::string> DeviceColumns();
std::vector<Cell> DeviceCells(const v1::Device& device, const v1::Host& host);

// For people: "rack=a site=b".
std::string LabelsText(const v1::Host& host);

}  // namespace ridgeline
