#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <string_view>

#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// The pretrained model that a person means by a published model's name, a Hub id or a folder.
// InvalidArgument: it looks like a published model's name, misspelt.
absl::StatusOr<v1::Model> ModelNamed(const std::string& text);

// Whether a model's location has the form NAME or OWNER/NAME. Anything else is a folder.
bool IsHubId(std::string_view location);

struct HubFile {
  std::string id;
  std::string path;
};

// If the location has the form OWNER/NAME:FILE.gguf. The file may lie in a folder there.
std::optional<HubFile> AsHubFile(std::string_view location);

}  // namespace ridgeline
