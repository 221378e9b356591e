#include "common/system/paths.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "platform/process/processes.h"

namespace ridgeline {
namespace {

std::filesystem::path HomeDirectory() {
  if (const auto home = Env("HOME")) return *home;
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? user->pw_dir : "/";
}

std::filesystem::path XdgDirectory(const char* variable, const char* under_home) {
  const std::filesystem::path chosen = Env(variable).value_or("");
  return chosen.is_absolute() ? chosen : HomeDirectory() / under_home;
}

}  // namespace

std::optional<std::string> Env(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::filesystem::path DataHome() { return XdgDirectory("XDG_DATA_HOME", ".local/share"); }
std::filesystem::path StateHome() { return XdgDirectory("XDG_STATE_HOME", ".local/state"); }
std::filesystem::path CacheHome() { return XdgDirectory("XDG_CACHE_HOME", ".cache"); }

std::filesystem::path ExpandHome(const std::string& path) {
  return path.starts_with("~/") ? HomeDirectory() / path.substr(2) : std::filesystem::path(path);
}

std::filesystem::path ProgramDirectory() { return ProgramFile().parent_path(); }

}  // namespace ridgeline
