#pragma once

#include <filesystem>
#include <string>

namespace ridgeline {

struct HubSettings {
  std::string endpoint;
  std::filesystem::path cache;
  std::string token;  // May be empty.
  bool offline = false;
};

// From the variables and the token file that Hugging Face's own tools use.
HubSettings HubSettingsFromEnvironment();

}  // namespace ridgeline
