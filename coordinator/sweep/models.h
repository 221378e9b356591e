#pragma once

#include <vector>

#include "common/yaml/values.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// One item of a list of models. It has pretrained weights unless it is a custom shape.
v1::Model ReadModel(const Value& item);

// Reads `models` and multiplies them by `weights`, which does not apply to custom shapes. Each
// distinct model comes once. Throws LineError.
std::vector<v1::Model> ReadModels(const Value& models, const std::vector<std::string>& weights);

}  // namespace ridgeline
