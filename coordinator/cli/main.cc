#include "common/rpc/channel.h"
#include "common/system/paths.h"
#include "coordinator/cli/command_set.h"
#include "coordinator/commands/commands.h"
#include "coordinator/service/sql_process.h"

namespace ridgeline {
namespace {

void FillInDefaults(Endpoint& endpoint) {
  // A database that is named outright wins over a server from the environment.
  if (endpoint.server.empty() && endpoint.database.empty())
    endpoint.server = Env("RIDGELINE_SERVER").value_or("");
  endpoint.database =
      std::filesystem::absolute(endpoint.database.empty() ? DataHome() / "ridgeline/results.db"
                                                          : ExpandHome(endpoint.database));
}

int Main(int argc, char** argv) {
  if (argc == 3 && argv[1] == kSqlChildCommand) return SqlChildMain(argv[2]);
  CommandSet set;
  const std::array flags = {DeclareTaskCommands(set), DeclareFleetCommands(set),
                            DeclareResultCommands(set)};
  if (const std::optional<int> exit = ParseCommandLine(set.app, argc, argv, LibraryAndEngineLines))
    return *exit;
  FillInDefaults(set.endpoint);
  SilenceGrpc();
  const CLI::App* chosen = &set.app;
  while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands().front();
  return Finish(set.actions.at(chosen)());
}

}  // namespace
}  // namespace ridgeline

int main(int argc, char** argv) { return ridgeline::Main(argc, argv); }
