#include "coordinator/tasks/bench.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <iostream>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/present/bench_text.h"
#include "coordinator/present/explanation_text.h"
#include "coordinator/present/health_text.h"
#include "coordinator/present/result_table.h"
#include "coordinator/present/status_table.h"

namespace ridgeline {
namespace {

using Counts = std::vector<int64_t>;

std::string CountList(const Counts& counts) { return "[" + absl::StrJoin(counts, ", ") + "]"; }

Counts WithoutZero(Counts counts) {
  std::erase(counts, 0);
  return counts;
}

// The keys of each kind of work.
absl::StatusOr<std::vector<std::string>> WorkOf(const BenchOptions& options) {
  const Counts prompts = WithoutZero(options.prompts);
  const Counts new_tokens = WithoutZero(options.new_tokens);
  const std::string prompt_keys = absl::StrCat("sequence_lengths: ", CountList(prompts),
                                               ", cached_tokens: ", CountList(options.depths));
  if (!options.users.empty()) {
    if (prompts.empty() || new_tokens.empty())
      return absl::InvalidArgumentError(
          "a user's request has a prompt and an answer; give -p and -n above 0");
    return std::vector{
        absl::StrCat("phases: serve, ", prompt_keys, ", new_tokens: ", CountList(new_tokens))};
  }
  std::vector<std::string> work;
  if (!prompts.empty()) work.push_back("phases: prefill, " + prompt_keys);
  Counts contexts = options.depths;
  std::ranges::replace(contexts, 0, 1);  // A step continues from some token.
  if (!new_tokens.empty())
    work.push_back(absl::StrCat("phases: decode, sequence_lengths: ", CountList(contexts),
                                ", new_tokens: ", CountList(new_tokens)));
  if (work.empty())
    return absl::InvalidArgumentError("-p 0 and -n 0 leave nothing to time; raise either");
  return work;
}

absl::StatusOr<std::string> SweepOf(const BenchOptions& options, const Target& target) {
  const bool serves = !options.users.empty();
  std::string text =
      absl::StrCat("name: bench\n", LinesOf(options.target, options.target.devices),
                   "threads: ", options.threads.empty() ? "physical" : CountList(options.threads),
                   "\nbatch_sizes: ", CountList(serves ? options.users : Counts{1}), "\nmeasure: ",
                   serves ? "{percentile: 50, max_seconds: 10}"
                          : absl::StrCat("{warmup: 1, runs: ", options.runs, "}"),
                   "\nenergy: false\ntimeout_seconds: 3600\nparts:\n");
  ASSIGN_OR_RETURN(const std::vector<std::string> works, WorkOf(options));
  for (Target::Model model : target.models) {
    if (serves && model.engines.size() > 1)
      std::erase(model.engines, kOwnEngine);  // It is no server.
    for (const std::string& work : works)
      absl::StrAppend(&text, "  - {", KeysOf(model), ", ", work, "}\n");
  }
  return text;
}

absl::Status PrintBench(Connection& connection, const v1::SweepStatus& status, const Rows& rows) {
  Rows good = rows;
  std::erase_if(good, [](const ResultRow& row) { return !row.ok(); });
  ASSIGN_OR_RETURN(const std::string text, BenchText(good, connection.Provenance()));
  std::cout << text;
  ASSIGN_OR_RETURN(const v1::ListAgentsResponse fleet, connection.ListAgents({}));
  std::vector<std::string> notes = WarningsAbout(good, fleet);
  notes.resize(std::min<size_t>(notes.size(), 2));
  for (const std::string& failure : FailureFindings(rows, 2))
    notes.push_back("No result: " + failure);
  for (const std::string& note : notes) std::cout << Wrapped(note);
  std::cout << "For more: coordinator explain --full --sweep " << status.sweep_id() << '\n'
            << std::flush;
  return absl::OkStatus();
}

}  // namespace

absl::Status Bench(const Endpoint& endpoint, const BenchOptions& options, Format format) {
  ASSIGN_OR_RETURN(const Target target,
                   ResolveTarget(endpoint, options.target,
                                 options.users.empty() ? 1 : std::ranges::max(options.users)));
  v1::SubmitSweepRequest request;
  request.set_file_name("bench");
  request.mutable_tags()->insert(options.tags.begin(), options.tags.end());
  ASSIGN_OR_RETURN(*request.mutable_file_text(), SweepOf(options, target));
  RETURN_IF_ERROR(PlanOfOwnSweep(request.file_text()).status());
  if (options.prints_sweep) {
    if (const std::string& found = target.agent.found_engines; !found.empty())
      std::cout << "# It needs a file for --engines with:\n#   "
                << absl::StrReplaceAll(found.substr(0, found.size() - 1), {{"\n", "\n#   "}})
                << "\n";
    std::cout << request.file_text();
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const auto session, SweepSession::Open(endpoint, target.agent));
  ASSIGN_OR_RETURN(const v1::SweepStatus status, session->Run(request));
  session->ClearProgress();
  ASSIGN_OR_RETURN(const auto connection, session->Connect(Connection::Use::kSnapshot));
  const v1::QueryResultsRequest query = QueryOf(FilterOf(status));
  if (format != Format::kTable)
    RETURN_IF_ERROR(PrintResults(connection->Results(), query, format).status());
  ASSIGN_OR_RETURN(const Rows rows, AllRows(connection->Results(), query));
  const bool has_result = std::ranges::any_of(rows, &ResultRow::ok);
  if (!has_result && !rows.empty() && status.state() == "finished")
    return absl::AbortedError(rows.front().Text(col::kError));
  if (format == Format::kTable && has_result)
    RETURN_IF_ERROR(PrintBench(*connection, status, rows));
  std::cerr << LeftOutText(status);
  return session->OutcomeOf(status);
}

}  // namespace ridgeline
