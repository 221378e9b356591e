#pragma once

#include <functional>
#include <memory>

#include "common/cli/command_line.h"
#include "common/system/clock.h"
#include "coordinator/commands/commands.h"

namespace ridgeline {

// The coordinator's commands as they are declared, with the flags that all of them share.
class CommandSet {
 public:
  using Action = std::function<absl::Status()>;

  CLI::App& Add(const std::string& name, const std::string& help, Action action,
                CLI::App* parent = nullptr) {
    CLI::App* command = (parent != nullptr ? *parent : app).add_subcommand(name, help);
    command
        ->add_option("--db", endpoint.database,
                     "The database (default: $XDG_DATA_HOME/ridgeline/results.db)")
        ->type_name("PATH");
    actions[command] = std::move(action);
    return *command;
  }

  // A command that is embedded unless it is given a server.
  CLI::App& AddConnected(const std::string& name, const std::string& help, Action action) {
    CLI::App& command = Add(name, help, std::move(action));
    command
        .add_option("--server", endpoint.server,
                    "A running coordinator (default: $RIDGELINE_SERVER, or none)")
        ->type_name("HOST:PORT")
        ->excludes("--db");
    AddTokenOption(command, endpoint.token_file);
    return command;
  }

  // The same, for one that prints rows.
  CLI::App& AddClient(const std::string& name, const std::string& help, Action action) {
    CLI::App& command = AddConnected(name, help, std::move(action));
    AddFormatOption(command, format);
    return command;
  }

  CLI::App app{"Benchmarks language models on a fleet of devices, and reads their results.",
               "coordinator"};
  std::map<const CLI::App*, Action> actions;
  Endpoint endpoint;
  Format format = Format::kTable;
};

// Each declares some commands. What it returns holds their flags' values.
std::shared_ptr<void> DeclareTaskCommands(CommandSet& set);
std::shared_ptr<void> DeclareFleetCommands(CommandSet& set);
std::shared_ptr<void> DeclareResultCommands(CommandSet& set);

inline void AddSpanOption(CLI::App& command, const std::string& flag, const std::string& help,
                          const std::function<void(absl::Duration)>& store) {
  const auto parse = [flag, store](const std::string& text) {
    const std::optional<absl::Duration> span = ParseSpan(text);
    if (!span || *span <= absl::ZeroDuration() || *span > absl::Hours(24 * 3650)) {
      throw CLI::ValidationError(flag + " " + text,
                                 "give a length of time with its unit, such as 90s, 30m, 8h or 2d");
    }
    store(*span);
  };
  command.add_option_function<std::string>(flag, parse, help)->type_name("TIME");
}

}  // namespace ridgeline
