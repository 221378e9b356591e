// The commands that run sweeps and look after a fleet.
#include "coordinator/cli/command_set.h"

namespace ridgeline {
namespace {

class FleetFlags {
 public:
  explicit FleetFlags(CommandSet& set) : set_(set) {
    AddSubmit();
    AddServe();
    AddSweepCommands();
    set_.AddClient("agents", "List the fleet's devices",
                   [this] { return ShowAgents(set_.endpoint, set_.format); });
    set_.AddConnected("backup", "Copy the database to a new file, even while it is in use",
                      [this] { return Backup(set_.endpoint, backup_file_); })
        .add_option("FILE", backup_file_, "The file to make")
        ->type_name("")
        ->required();
    AddTokenCommands();
  }

 private:
  void AddFollowOptions(CLI::App& command) {
    command
        .add_option("--engines", run_.engines, "Declares other engines, if there is no --server")
        ->type_name("FILE");
    command.add_flag("--detach", run_.detach, "Return once the server has the sweep");
    AddSpanOption(command, "--deadline", "Cancel the cases that are left after this long, as in 8h",
                  [this](absl::Duration span) { run_.deadline = span; });
  }

  void AddSubmit() {
    CLI::App& command = set_.AddClient("submit", "Run a sweep and print its results", [this] {
      return Submit(set_.endpoint, submit_, run_, set_.format);
    });
    command.add_option("FILE", submit_.file, "The sweep file")->type_name("")->required();
    command.add_flag("--dry-run", submit_.dry_run, "Check the file and list its cases");
    AddKeyValueOption(command, "--tag", submit_.tags,
                      "A tag for its results, such as a commit; may be repeated");
    AddFollowOptions(command);
  }

  void AddServe() {
    CLI::App& command =
        set_.Add("serve", "Run the service that agents and other commands connect to", [this] {
          serve_.database = set_.endpoint.database;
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
    AddSweep(set_.AddClient("status", "Show where sweeps stand",
                            [this] { return ShowStatus(set_.endpoint, sweep_, set_.format); }));
    AddSweep(set_.AddClient("cancel", "End a sweep, keeping its finished cases", [this] {
      return Cancel(set_.endpoint, sweep_, set_.format);
    }))->required();
    CLI::App& resume =
        set_.AddClient("resume", "Run the cases of a sweep that have no good result",
                       [this] { return Resume(set_.endpoint, sweep_, run_, set_.format); });
    AddSweep(resume)->required();
    AddFollowOptions(resume);
    CLI::App& remove =
        set_.AddConnected("delete", "Remove a sweep and its results, after asking",
                          [this] { return Delete(set_.endpoint, sweep_, confirmed_); });
    AddSweep(remove)->required();
    remove.add_flag("-y,--yes", confirmed_, "Do not ask");
  }

  void AddTokenCommands() {
    CLI::App* token = set_.app.add_subcommand(
        "token", "Make, list and revoke tokens, on the coordinator's machine");
    token->require_subcommand(1);
    CLI::App& create = set_.Add(
        "create", "Print a new token", [this] { return CreateToken(set_.endpoint, token_); },
        token);
    create.add_option("--role", token_.role, "agent, submit or read")
        ->type_name("ROLE")
        ->required();
    create.add_option("--agent", token_.agent, "Tie it to the agent of this name")
        ->type_name("NAME");
    create.add_option("--note", token_.note, "Whom or what it is for");
    AddFormatOption(set_.Add(
                        "list", "List the tokens, without their secrets",
                        [this] { return ListTokens(set_.endpoint.database, set_.format); }, token),
                    set_.format);
    set_.Add(
            "revoke", "Make a token useless, at once",
            [this] { return RevokeToken(set_.endpoint.database, token_id_); }, token)
        .add_option("ID", token_id_, "From `coordinator token list`")
        ->type_name("")
        ->required();
  }

  CommandSet& set_;
  std::string sweep_;
  SubmitOptions submit_;
  FollowOptions run_;
  Server::Options serve_{.listen = "127.0.0.1:7411"};
  GivenCertificate certificate_;
  TokenOptions token_;
  int64_t token_id_ = 0;
  bool confirmed_ = false;
  std::string backup_file_;
};

}  // namespace

std::shared_ptr<void> DeclareFleetCommands(CommandSet& set) {
  return std::make_shared<FleetFlags>(set);
}

}  // namespace ridgeline
