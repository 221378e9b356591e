#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <functional>

#include "common/channel.h"
#include "common/clock.h"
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

void AddSpanOption(CLI::App& command, const std::string& flag, const std::string& help,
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
    AddConnected("backup", "Copy the database to a new file, even while it is in use",
                 [this] { return Backup(endpoint_, output_); })
        .add_option("FILE", output_, "The file to make")
        ->type_name("")
        ->required();
    AddTokenCommands();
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
    const CLI::App* chosen = &app_;
    while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands().front();
    return Finish(actions_.at(chosen)());
  }

 private:
  using Action = std::function<absl::Status()>;

  CLI::App& Add(const std::string& name, const std::string& help, Action action,
                CLI::App* parent = nullptr) {
    CLI::App* command = (parent != nullptr ? *parent : app_).add_subcommand(name, help);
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
    AddTokenOption(command, endpoint_.token_file);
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

  void AddFollowOptions(CLI::App& command) {
    command.add_flag("--detach", run_.detach, "Return once the server has the sweep");
    AddSpanOption(command, "--deadline", "Cancel the cases that are left after this long, as in 8h",
                  [this](absl::Duration span) { run_.deadline = span; });
  }

  void AddSubmit() {
    CLI::App& command = AddClient("submit", "Run a sweep and print its results",
                                  [this] { return Submit(endpoint_, submit_, run_, format_); });
    command.add_option("FILE", submit_.file, "The sweep file")->type_name("")->required();
    command.add_flag("--dry-run", submit_.dry_run, "Check the file and list its cases");
    AddFollowOptions(command);
  }

  void AddServe() {
    CLI::App& command =
        Add("serve", "Run the service that agents and other commands connect to", [this] {
          serve_.database = endpoint_.database;
          if (!certificate_.chain.empty()) serve_.certificate = certificate_;
          return Serve(serve_);
        });
    command
        .add_option("--listen", serve_.listen,
                    "Default: " + serve_.listen + ". Beyond loopback, callers need TLS and tokens")
        ->type_name("HOST:PORT");
    command.add_option("--http", serve_.http, "Serve /metrics and /healthz there")
        ->type_name("HOST:PORT");
    command.add_flag("--require-token", serve_.require_token,
                     "Want TLS and tokens on loopback too");
    CLI::Option* chain = command.add_option("--tls-cert", certificate_.chain,
                                            "Use this PEM chain instead of making a certificate");
    CLI::Option* key = command.add_option("--tls-key", certificate_.key, "Its key");
    CLI::Option* authority = command.add_option("--tls-ca", certificate_.authority,
                                                "Its root, which new tokens will trust");
    chain->type_name("FILE")->needs(key, authority);
    for (CLI::Option* option : {key, authority}) option->type_name("FILE")->needs(chain);
    AddSpanOption(command, "--absent-wait",
                  "How long cases wait for a device that is away (default: 1h)",
                  [this](absl::Duration span) { serve_.scheduling.absent_wait = span; });
    AddLogFormatOption(command);
  }

  CLI::Option* AddSweep(CLI::App& command) {
    return command
        .add_option("SWEEP", sweep_, "An id or a name; NAME~1 is the one before the newest")
        ->type_name("");
  }

  void AddSweepCommands() {
    AddSweep(AddClient("status", "Show where sweeps stand",
                       [this] { return ShowStatus(endpoint_, sweep_, format_); }));
    AddSweep(AddClient("cancel", "End a sweep, keeping its finished cases", [this] {
      return Cancel(endpoint_, sweep_, format_);
    }))->required();
    CLI::App& resume = AddClient("resume", "Run the cases of a sweep that have no good result",
                                 [this] { return Resume(endpoint_, sweep_, run_, format_); });
    AddSweep(resume)->required();
    AddFollowOptions(resume);
    CLI::App& remove = AddConnected("delete", "Remove a sweep and its results, after asking",
                                    [this] { return Delete(endpoint_, sweep_, confirmed_); });
    AddSweep(remove)->required();
    remove.add_flag("-y,--yes", confirmed_, "Do not ask");
  }

  void AddTokenCommands() {
    CLI::App* token =
        app_.add_subcommand("token", "Make, list and revoke tokens, on the coordinator's machine");
    token->require_subcommand(1);
    CLI::App& create = Add(
        "create", "Print a new token", [this] { return CreateToken(endpoint_.database, token_); },
        token);
    create.add_option("--role", token_.role, "agent, submit or read")
        ->type_name("ROLE")
        ->required();
    create.add_option("--agent", token_.agent, "Tie it to the agent of this name")
        ->type_name("NAME");
    create.add_option("--note", token_.note, "Whom or what it is for");
    AddFormatOption(Add(
                        "list", "List the tokens, without their secrets",
                        [this] { return ListTokens(endpoint_.database, format_); }, token),
                    format_);
    Add(
        "revoke", "Make a token useless, at once",
        [this] { return RevokeToken(endpoint_.database, token_id_); }, token)
        .add_option("ID", token_id_, "From `coordinator token list`")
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
  Server::Options serve_{.listen = "127.0.0.1:7411"};
  GivenCertificate certificate_;
  FollowOptions run_;
  TokenOptions token_;
  int64_t token_id_ = 0;
  bool confirmed_ = false;
  SubmitOptions submit_;
  QueryOptions query_;
  CompareOptions compare_;
  std::string output_;
};

}  // namespace
}  // namespace ridgeline

int main(int argc, char** argv) { return ridgeline::CommandLine().Run(argc, argv); }
