#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/text/row_writer.h"
#include "coordinator/analysis/predictor.h"
#include "coordinator/import/foreign_file.h"
#include "coordinator/plot/figure.h"
#include "coordinator/service/server.h"

// The coordinator's commands. Each prints its data to stdout, and anything else to stderr.
namespace ridgeline {

// Which coordinator a command uses.
struct Endpoint {
  std::string server;    // HOST:PORT. If empty, the command is embedded.
  std::string database;  // For an embedded command.
  std::string token_file;
};

// Filters as they were typed.
struct FilterFlags {
  std::map<std::string, std::vector<std::string>> columns;
  std::vector<std::string> sweeps;
  std::map<std::string, std::string> labels;
  std::map<std::string, std::string> tags;
  std::string since;
  std::string until;
};

struct FollowOptions {
  bool detach = false;
  std::optional<absl::Duration> deadline;
  std::string engines;  // A file, for an embedded agent.
};

struct SubmitOptions {
  std::string file;
  bool dry_run = false;
  std::map<std::string, std::string> tags;
};

struct TokenOptions {
  std::string role;
  std::string agent;
  std::string note;
};

struct QueryOptions {
  Columns columns;
  std::vector<std::string> sort;  // Each is a column, perhaps with ":desc".
  std::optional<int64_t> limit;
  bool latest = false;
  std::string prices;  // A file.
  // At most one of the rest.
  bool raw_samples = false;
  Columns group_by;
  bool rank = false;
  bool best = false;
  bool pivot = false;
  std::string baseline;
  std::string budget;
  std::optional<std::string> sql;
  std::optional<absl::Duration> sql_timeout;
};

struct InspectOptions {
  std::string model;
  std::optional<int64_t> context;  // If not the model's own.
  int64_t batch_size = 1;
  std::string kv_type = "fp16";
  std::string precision;  // If not the model's own.
};

struct ExplainOptions {
  bool full = false;
  bool experiments = false;  // Nothing else is explained.
};

// What `compare` and `history` share.
struct RatioOptions {
  double margin = 0;
  std::optional<double> fail_if_slower;  // A fraction, like `margin`.
  std::string relative_to;               // `column=value` pairs. Empty for no pins.
  Columns columns;
};

struct CompareOptions {
  // Each is a sweep, or `column=value` pairs with commas between.
  std::string a;
  std::string b;
  Columns group_by;
  RatioOptions ratios{.margin = 0.05};
};

absl::Status Submit(const Endpoint& endpoint, const SubmitOptions& options,
                    const FollowOptions& run, Format format);
absl::Status Resume(const Endpoint& endpoint, const std::string& sweep, const FollowOptions& run,
                    Format format);
absl::Status Serve(Server::Options options);
absl::Status Delete(const Endpoint& endpoint, const std::string& sweep, bool confirmed);
absl::Status Backup(const Endpoint& endpoint, const std::string& file);
absl::Status CreateToken(const Endpoint& endpoint, const TokenOptions& options);
absl::Status ListTokens(const std::string& database, Format format);
absl::Status RevokeToken(const std::string& database, int64_t id);
absl::Status ShowStatus(const Endpoint& endpoint, const std::string& sweep, Format format);
absl::Status Cancel(const Endpoint& endpoint, const std::string& sweep, Format format);
absl::Status ShowAgents(const Endpoint& endpoint, Format format);
absl::Status Query(const Endpoint& endpoint, const FilterFlags& filters,
                   const QueryOptions& options, Format format);
absl::Status Explain(const Endpoint& endpoint, const FilterFlags& filters,
                     const ExplainOptions& options, Format format);
absl::Status Compare(const Endpoint& endpoint, const FilterFlags& filters,
                     const CompareOptions& options, Format format);
absl::Status ShowHistory(const Endpoint& endpoint, const FilterFlags& filters,
                         const RatioOptions& options, Format format);
absl::Status Predict(const Endpoint& endpoint, const FilterFlags& devices,
                     const PredictOptions& options, Format format);
absl::Status Inspect(const Endpoint& endpoint, const InspectOptions& options, Format format);
absl::Status Export(const Endpoint& endpoint, const FilterFlags& filters, const std::string& file);
absl::Status Import(const Endpoint& endpoint, const std::vector<std::string>& files,
                    const ImportHints& hints, Format format);
absl::Status WriteReport(const Endpoint& endpoint, const FilterFlags& filters,
                         const std::string& prices, const std::string& file);
absl::Status WritePlot(const Endpoint& endpoint, const FilterFlags& filters,
                       const PlotOptions& options, const std::string& file);
absl::Status WriteTrace(const Endpoint& endpoint, const FilterFlags& filters,
                        const std::string& file);

// For --version, each after a line break: the coordinator's libraries, and the engines of the agent
// that an embedded `submit` would start.
std::string LibraryAndEngineLines();

// Lists the plan's cases, how long they would take and which of them would fail. Runs nothing.
void PrintDryRun(const Endpoint& endpoint, const v1::Plan& plan, const std::string& sweep_file,
                 Format format);

// The report as a live page, with the fleet and its sweeps. It only reads.
std::vector<Route> DashboardRoutes(Server& server);

}  // namespace ridgeline
