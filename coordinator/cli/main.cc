#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <functional>

#include "common/channel.h"
#include "common/command_line.h"
#include "common/paths.h"
#include "coordinator/cli/commands.h"
#include "storage/result_query.h"

namespace ridgeline {
namespace {

// Takes "5" or "5%", and gives `store` 0.05.
void AddPercentOption(CLI::App& command, const std::string& flag, const std::string& help,
                      const std::function<void(double)>& store) {
  const auto parse = [flag, store](const std::string& text) {
    double percent = 0;
    if (!absl::SimpleAtod(absl::StripSuffix(text, "%"), &percent) ||
        !(percent >= 0 && percent < 1e6)) {
      throw CLI::ValidationError(flag + " " + text, "give a percentage, such as 5 or 5%");
    }
    store(percent / 100);
  };
  command.add_option_function<std::string>(flag, parse, help)->type_name("PERCENT");
}

// Declares the commands and their flags, and runs the one that was chosen.
class CommandLine {
 public:
  CommandLine() {
    AddSubmit();
    AddServe();
    AddSweepCommands();
    AddClient("agents", "List the fleet's devices",
              [this] { return ShowAgents(endpoint_, format_); });
    AddQuery();
    AddFilters(AddClient("explain", "Say what limits each device, and what would help",
                         [this] { return Explain(endpoint_, filters_, format_); }));
    AddCompare();
    AddTrace();
  }

  int Run(int argc, char** argv) {
    if (const std::optional<int> exit = ParseCommandLine(app_, argc, argv)) return *exit;
    // A database that is named outright wins over a server from the environment.
    if (endpoint_.server.empty() && endpoint_.database.empty()) {
      endpoint_.server = Env("RIDGELINE_SERVER").value_or("");
    }
    endpoint_.database =
        std::filesystem::absolute(endpoint_.database.empty() ? DataHome() / "ridgeline/results.db"
                                                             : ExpandHome(endpoint_.database));
    SilenceGrpc();
    return Finish(actions_.at(app_.get_subcommands().front())());
  }

 private:
  using Action = std::function<absl::Status()>;

  CLI::App& Add(const std::string& name, const std::string& help, Action action) {
    CLI::App* command = app_.add_subcommand(name, help);
    command
        ->add_option("--db", endpoint_.database,
                     "The database (default: $XDG_DATA_HOME/ridgeline/results.db)")
        ->type_name("PATH");
    actions_[command] = std::move(action);
    return *command;
  }

  // A command that is embedded unless it is given a server.
  CLI::App& AddConnected(const std::string& name, const std::string& help, Action action) {
    CLI::App& command = Add(name, help, std::move(action));
    command
        .add_option("--server", endpoint_.server,
                    "A running coordinator (default: $RIDGELINE_SERVER, or none)")
        ->type_name("HOST:PORT")
        ->excludes("--db");
    return command;
  }

  // The same, for one that prints rows.
  CLI::App& AddClient(const std::string& name, const std::string& help, Action action) {
    CLI::App& command = AddConnected(name, help, std::move(action));
    AddFormatOption(command, format_);
    return command;
  }

  void AddFilters(CLI::App& command) {
    command.add_option("--sweep", filters_.sweeps, "Sweeps, by id or name")
        ->type_name("SWEEP,…")
        ->allow_extra_args(false);
    AddLabelOption(command, filters_.labels, "Agents with this label");
    command
        .add_option("--since", filters_.since,
                    "Measured from: 2026-01-31, 2026-01-31T09:00, 2h, 7d")
        ->type_name("TIME");
    command.add_option("--until", filters_.until, "Measured up to")->type_name("TIME");
    for (const storage::Column& column : storage::ResultColumns()) {
      const std::string name(column.name);
      command.add_option("--" + absl::StrReplaceAll(name, {{"_", "-"}}), filters_.columns[name])
          ->allow_extra_args(false)
          ->group("");
    }
    command.footer(
        "Every column of the results is a filter too, as in --model gpt2-small --batch-size 4,8 "
        "--device-name '*EPYC*'.");
  }

  void AddSubmit() {
    CLI::App& command = AddClient("submit", "Run a sweep and print its results",
                                  [this] { return Submit(endpoint_, submit_, format_); });
    command.add_option("FILE", submit_.file, "The sweep file")->type_name("")->required();
    command.add_flag("--detach", submit_.detach, "Return once the server has the sweep");
    command.add_flag("--dry-run", submit_.dry_run, "Check the file and list its cases");
  }

  void AddServe() {
    Add("serve", "Run the service that agents and other commands connect to",
        [this] { return Serve(endpoint_.database, listen_); })
        .add_option("--listen", listen_, "A loopback address (default: " + listen_ + ")")
        ->type_name("HOST:PORT");
  }

  void AddSweepCommands() {
    const std::string help = "An id or a name; NAME~1 is the one before the newest";
    AddClient("status", "Show where sweeps stand",
              [this] { return ShowStatus(endpoint_, sweep_, format_); })
        .add_option("SWEEP", sweep_, help)
        ->type_name("");
    AddClient("cancel", "End a sweep, keeping its finished cases",
              [this] { return Cancel(endpoint_, sweep_, format_); })
        .add_option("SWEEP", sweep_, help)
        ->type_name("")
        ->required();
  }

  void AddQuery() {
    CLI::App& command = AddClient("query", "Print results",
                                  [this] { return Query(endpoint_, filters_, query_, format_); });
    command.add_option("--columns", query_.columns, "Print only these columns")
        ->type_name("NAME,…")
        ->delimiter(',')
        ->allow_extra_args(false);
    command.add_flag("--raw-samples", query_.raw_samples, "Print a row for each timed run");
    AddFilters(command);
  }

  void AddCompare() {
    CLI::App& command =
        AddClient("compare", "Set two sweeps or selections side by side, case by case",
                  [this] { return Compare(endpoint_, filters_, compare_, format_); });
    command.add_option("A", compare_.a, "The baseline: a sweep, or column=value[,column=value…]")
        ->type_name("")
        ->required();
    command.add_option("B", compare_.b, "The same. A ratio is B's latency over A's")
        ->type_name("")
        ->required();
    command.add_option("--group-by", compare_.group_by, "Print geometric means by these columns")
        ->type_name("NAME,…")
        ->delimiter(',')
        ->allow_extra_args(false);
    AddPercentOption(command, "--margin", "The difference that counts as none (default: 5%)",
                     [this](double fraction) { compare_.margin = fraction; });
    AddPercentOption(command, "--fail-if-slower",
                     "Exit with 1 if a case is this much slower, broken or missing",
                     [this](double fraction) { compare_.fail_if_slower = fraction; });
    AddFilters(command);
  }

  void AddTrace() {
    CLI::App& command = AddConnected("trace", "Write profiled runs as a trace that Perfetto opens",
                                     [this] { return WriteTrace(endpoint_, filters_, output_); });
    command.add_option("--output", output_, "The JSON file to write")
        ->type_name("FILE")
        ->required();
    AddFilters(command);
  }

  CLI::App app_{"Runs GPT-2 benchmark sweeps on a fleet of devices, and reads their results.",
                "coordinator"};
  std::map<const CLI::App*, Action> actions_;
  Endpoint endpoint_;
  Format format_ = Format::kTable;
  FilterFlags filters_;
  std::string sweep_;
  std::string listen_ = "127.0.0.1:7411";
  SubmitOptions submit_;
  QueryOptions query_;
  CompareOptions compare_;
  std::string output_;
};

}  // namespace
}  // namespace ridgeline

int main(int argc, char** argv) { return ridgeline::CommandLine().Run(argc, argv); }
