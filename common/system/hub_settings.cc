#include "common/system/hub_settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include "common/system/durable_file.h"
#include "common/system/paths.h"

namespace ridgeline {

HubSettings HubSettingsFromEnvironment() {
  const std::filesystem::path home =
      ExpandHome(Env("HF_HOME").value_or(CacheHome() / "huggingface"));
  const std::string endpoint = Env("HF_ENDPOINT").value_or("https://huggingface.co");
  const std::filesystem::path token_file =
      ExpandHome(Env("HF_TOKEN_PATH").value_or(home / "token"));
  const std::string token =
      Env("HF_TOKEN")
          .value_or(Env("HUGGING_FACE_HUB_TOKEN").value_or(ReadWholeFile(token_file).value_or("")));
  const std::string cache =
      Env("HF_HUB_CACHE").value_or(Env("HUGGINGFACE_HUB_CACHE").value_or(home / "hub"));
  const std::string offline = absl::AsciiStrToLower(Env("HF_HUB_OFFLINE").value_or(""));
  return {.endpoint = std::string(absl::StripSuffix(endpoint, "/")),
          .cache = std::filesystem::absolute(ExpandHome(cache)),
          .token = std::string(absl::StripAsciiWhitespace(token)),
          .offline = offline == "1" || offline == "true" || offline == "yes" || offline == "on"};
}

std::filesystem::path CacheFolderOf(const HubSettings& settings, const std::string& id) {
  return settings.cache / ("models--" + absl::StrReplaceAll(id, {{"/", "--"}}));
}

std::string CachedCommit(const HubSettings& settings, const std::string& id) {
  return std::string(absl::StripAsciiWhitespace(
      ReadWholeFile(CacheFolderOf(settings, id) / "refs/main").value_or("")));
}

}  // namespace ridgeline
