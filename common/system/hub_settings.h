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

// Where the cache keeps a repository, and the commit that it has as the newest. That may be empty.
std::filesystem::path CacheFolderOf(const HubSettings& settings, const std::string& id);
std::string CachedCommit(const HubSettings& settings, const std::string& id);

}  // namespace ridgeline
