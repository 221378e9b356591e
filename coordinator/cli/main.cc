#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <functional>

#include "common/channel.h"
#include "common/clock.h"
#include "common/command_line.h"
#include "common/paths.h"
#include "coordinator/cli/commands.h"
#include "storage/columns.h"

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
    AddPredict();
    AddImport();
    AddWriters();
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

  // Of the columns, only those that pass `wanted`.
  void AddFilters(
      CLI::App& command, const std::function<bool(const storage::Column&)>& wanted =
                             [](const storage::Column&) { return true; }) {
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
      if (!wanted(column)) continue;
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
    command.add_option("--http", serve_.http, "Serve the dashboard, /metrics and /healthz there")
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
    const auto add_list = [&](const char* flag, std::vector<std::string>& list, const char* help) {
      return command.add_option(flag, list, help)
          ->type_name("NAME,…")
          ->delimiter(',')
          ->allow_extra_args(false);
    };
    const std::array shaping = {
        add_list("--columns", query_.columns, "Print only these columns"),
        add_list("--sort", query_.sort, "Sort by these columns; NAME:desc is from the largest"),
        command.add_option("--limit", query_.limit, "Print at most this many rows")
            ->type_name("N")
            ->check(CLI::Range(0.0, 1e15).description("")),
        command.add_flag("--latest", query_.latest,
                         "Only the newest result of each case on each device")};
    CLI::Option* sql =
        command.add_option("--sql", query_.sql, "Run one SELECT, as on the view `results`");
    CLI::Option* rank =
        command.add_flag("--rank", query_.rank, "Rank the devices on the cases that they share");
    CLI::Option* pivot =
        command.add_flag("--pivot", query_.pivot, "A column for each device, with its speed-up");
    CLI::Option* best = command.add_flag(
        "--best", query_.best, "Rank each piece of hardware at its best back end and precision");
    const std::array modes = {
        sql,
        rank,
        pivot,
        add_list("--group-by", query_.group_by,
                 "Aggregate by these columns, over the cases that the groups share"),
        command
            .add_option("--budget", query_.budget,
                        "Find the largest batch within a latency: 100ms, p99=100ms")
            ->type_name("[STATISTIC=]TIME"),
        command.add_flag("--raw-samples", query_.raw_samples, "Print a row for each timed run")};
    command.add_option("--baseline", query_.baseline, "For --pivot: part of a device's name or id")
        ->needs(pivot);
    AddSpanOption(command, "--timeout", "For --sql (default: 10s)",
                  [this](absl::Duration span) { query_.sql_timeout = span; });
    // Unlike `excludes`, this keeps --help short.
    command.callback([=] {
      std::vector<std::string> chosen;
      for (const CLI::Option* mode : modes) {
        if (mode->count() > 0 || (mode == rank && best->count() > 0))
          chosen.push_back(mode->get_name());
      }
      for (const CLI::Option* option : shaping) {
        if (option->count() > 0 && sql->count() > 0) chosen.push_back(option->get_name());
      }
      if (chosen.size() > 1)
        throw CLI::ValidationError(chosen[0], "it cannot go with " + chosen[1]);
    });
    AddFilters(command);
  }

  void AddPredict() {
    CLI::App& command =
        AddClient("predict", "Predict a case that was never run, on each device",
                  [this] { return Predict(endpoint_, filters_, predict_, format_); });
    const auto size = CLI::Range(1, 1 << 20).description("");
    const auto figure = CLI::Range(1e-6, 1e12).description("");
    command.add_option("--model", predict_.model, "A published model, or one that has a result")
        ->required();
    command.add_option("--sequence-length", predict_.sequence_length, "Tokens in each sequence")
        ->required()
        ->check(size);
    command.add_option("--batch-size", predict_.batch_size, "Default: 1")->check(size);
    command
        .add_option("--new-tokens", predict_.new_tokens, "For decode and generate (default: 32)")
        ->check(size);
    command.add_option("--phase", predict_.phase, "Default: forward");
    command.add_option("--precision", predict_.precision, "Default: fp32");
    command.add_option("--kernels", predict_.kernels, "Default: tuned");
    command.add_option("--from-model", predict_.from_models, "Use only these models' results")
        ->type_name("MODEL,…")
        ->allow_extra_args(false);
    CLI::Option* gflops = command
                              .add_option("--gflops", predict_.gflops_per_sec,
                                          "Estimate for hardware with this peak, in GFLOP/s…")
                              ->check(figure);
    gflops->needs(
        command
            .add_option("--bandwidth", predict_.gbytes_per_sec, "…this memory bandwidth, in GB/s…")
            ->check(figure)
            ->needs(gflops));
    command
        .add_option("--launch-us", predict_.launch_microseconds,
                    "…this cost of a launch, in µs (default: 5)…")
        ->check(figure)
        ->needs(gflops);
    command.add_option("--memory-gb", predict_.memory_gbytes, "…and this much memory")
        ->check(figure)
        ->needs(gflops);
    AddFilters(command, [](const storage::Column& column) {
      return column.of == storage::Column::Of::kPlace || column.name == "threads" ||
             column.name == "result_id";
    });
    command.footer(
        "A device's columns are filters, as in --device-kind cpu --device-name '*EPYC*' --threads "
        "8.");
  }

  void AddImport() {
    CLI::App& command = AddClient(
        "import", "Add exports, or results of llama-bench, optimum-benchmark or the study",
        [this] { return Import(endpoint_, files_, hints_, format_); });
    command.add_option("FILE", files_, "Each goes in whole or not at all")
        ->type_name("")
        ->required();
    command.add_option("--model", hints_.model, "For rows that name none");
    command.add_option("--device-name", hints_.device_name, "For rows that name none");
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

  // The commands that write the results that pass filters to a file.
  void AddWriters() {
    const auto add = [this](const char* name, const char* help, auto write) {
      CLI::App& command =
          AddConnected(name, help, [this, write] { return write(endpoint_, filters_, output_); });
      command.add_option("-o,--output", output_, "The file to write; - is standard output")
          ->type_name("FILE")
          ->required();
      AddFilters(command);
    };
    add("export", "Write results with all behind them, for another database to import", Export);
    add("report", "Write one HTML page of findings and charts", WriteReport);
    add("trace", "Write profiled runs as a trace that Perfetto opens", WriteTrace);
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
  PredictOptions predict_;
  std::vector<std::string> files_;
  ImportHints hints_;
  std::string output_;
};

}  // namespace
}  // namespace ridgeline

int main(int argc, char** argv) { return ridgeline::CommandLine().Run(argc, argv); }
