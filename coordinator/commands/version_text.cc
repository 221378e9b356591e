
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <grpcpp/version_info.h>
#include <sys/mman.h>

#include <array>

#include "common/process/subprocess.h"
#include "common/system/descriptor.h"
#include "common/system/paths.h"
#include "coordinator/commands/commands.h"
#include "storage/sqlite.h"

namespace ridgeline {
namespace {

std::string AgentsEngineLines() {
  const Descriptor output(memfd_create("version", MFD_CLOEXEC));
  const auto agent = Subprocess::Start(
      {.arguments = {ProgramDirectory() / "agent", "--version"}, .output = output.get()});
  if (!agent.ok()) return "\nno engine: no agent is installed beside the coordinator";
  (*agent)->Wait(absl::Minutes(5));
  std::array<char, 4096> text{};
  const ssize_t size = pread(output.get(), text.data(), text.size(), 0);
  const std::string_view lines = absl::StripTrailingAsciiWhitespace(
      {text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))});
  const size_t second = lines.find('\n');
  return second == std::string_view::npos
             ? "\nno engine: the agent beside the coordinator does not work"
             : std::string(lines.substr(second));
}

}  // namespace

std::string LibraryAndEngineLines() {
  return absl::StrCat("\nSQLite ", storage::SqliteVersion(), ", gRPC ", GRPC_CPP_VERSION_STRING,
                      AgentsEngineLines());
}

}  // namespace ridgeline
