// Runs the loads of a search for the most users as sweeps.

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/budget.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/sweep/sweep_file.h"
#include "coordinator/tasks/tune_knobs.h"
#include "coordinator/tuning/user_search.h"

namespace ridgeline {
namespace {

class LoadTrials {
 public:
  LoadTrials(TuneJob& job, Budget budget, Knob::Value split, int64_t most_users)
      : job_(job), budget_(std::move(budget)), split_(std::move(split)), search_(most_users) {}

  absl::StatusOr<TuneAnswer> Tune() {
    while (const std::optional<UserSearch::Load> load = search_.Next()) {
      ASSIGN_OR_RETURN(const std::optional<ResultRow> row, Run(*load));
      if (!row) break;
      ASSIGN_OR_RETURN(LoadOutcome outcome, Judge(*row));
      search_.Note(*load, !outcome.kept ? kLikely : *outcome.kept ? kKept : kBroken);
      tried_.insert_or_assign(load->users, std::pair(*row, std::move(outcome)));
    }
    if (tried_.empty() && job_.session.is_interrupted())
      return absl::CancelledError("Interrupted.");
    if (tried_.empty())
      return absl::AbortedError("one user's load did not end within --seconds; raise that");
    if (const ResultRow& first = tried_.begin()->second.first; !first.ok())
      return absl::AbortedError(first.Text(col::kError));
    return Answer();
  }

 private:
  using enum UserSearch::Outcome;

  // Nothing if there is no time for it.
  absl::StatusOr<std::optional<ResultRow>> Run(const UserSearch::Load& load) {
    const double left = job_.seconds - job_.SecondsSpent();
    const double timeout = std::max(left / load.loads_left, 8 * request_seconds_);
    if (timeout > left) return std::nullopt;
    int percentile = 50;
    std::vector<std::string> limits;
    for (const auto& [column, seconds] : budget_) {
      if (load.is_thorough && absl::StrContains(column, "_p9"))
        percentile = std::max(percentile, absl::StrContains(column, "_p90") ? 90 : 99);
      if (std::ranges::count(StoppingColumns(), column) > 0)
        limits.push_back(absl::StrCat(column, ": ", seconds));
    }
    ASSIGN_OR_RETURN(const Rows rows,
                     job_.Run(absl::StrCat("batch_sizes: ", load.users, "\nparts: [",
                                           PartOf(split_), "]\ntimeout_seconds: ", timeout,
                                           "\nmeasure: {max_seconds: ", std::min(3.0, timeout / 4),
                                           ", percentile: ", percentile, ", stop_above: {",
                                           absl::StrJoin(limits, ", "), "}}\n"),
                              job_.seconds, "serving " + Counted(load.users, "user")));
    const std::string status = rows.empty() ? "cancelled" : rows.front().Text(col::kStatus);
    if (status == "cancelled" || status == "timeout" ||
        absl::StrContains(rows.front().Text(col::kError), "timeout_seconds"))
      return std::nullopt;
    request_seconds_ = rows.front().Number(col::kLatencyS).value_or(request_seconds_);
    return rows.front();
  }

  // Too few samples for a percentile cannot show that it keeps a limit, but can that it does not.
  absl::StatusOr<LoadOutcome> Judge(const ResultRow& row) {
    LoadOutcome outcome = OutcomeOf(row, budget_);
    if (outcome.kept.has_value()) return outcome;
    ASSIGN_OR_RETURN(const auto connection, job_.session.Connect());
    ASSIGN_OR_RETURN(const v1::GetResultResponse details, connection->Provenance()(row));
    for (const TimeLimit& limit : budget_) {
      if (!limit.column.ends_with("_p99_s") || limit.column.starts_with("itl")) continue;
      const int64_t above = std::ranges::count_if(details.samples(), [&](const v1::Sample& sample) {
        return RequestSeconds(limit.column, sample.latency_s(), sample.ttft_s(), sample.tokens()) >
               limit.seconds;
      });
      if (above > std::max(1, details.samples_size() / 100)) return LoadOutcome{false, "too slow"};
    }
    return outcome;
  }

  std::string FiguresOf(const ResultRow& row) const {
    std::vector<std::string> figures = {Shown(row, col::kTokensPerSec, ThreeDigits) + " tokens/s"};
    for (const TimeLimit& limit : budget_) {
      if (row.Number(limit.column))
        figures.push_back(limit.column + " " + Shown(row, limit.column, HumanLatency));
    }
    return absl::StrJoin(figures, ", ");
  }

  TuneAnswer Answer() const {
    const int64_t users = search_.most_unbroken();
    const auto& [row, outcome] = tried_.at(std::max<int64_t>(users, 1));
    TuneAnswer answer = job_.AnswerFrom(row);
    answer.cells[col::kBatchSize] = CountOrNull(users);
    answer.cells["within_budget"] = !outcome.kept ? "unknown" : *outcome.kept ? "yes" : "no";
    answer.cells["budget_note"] = TextOrNull(outcome.cause);
    if (users == 0) {
      answer.cells["command"] = {};
      answer.findings = {absl::StrCat("Not even one user keeps the budget (", outcome.cause,
                                      "): ", FiguresOf(row), ".")};
      return answer;
    }
    answer.findings = {absl::StrCat("It keeps the budget with ", Counted(users, "user"), ": ",
                                    FiguresOf(row), ".")};
    if (!outcome.kept)
      answer.findings = {absl::StrCat("Nothing broke the budget with ", Counted(users, "user"),
                                      ": ", FiguresOf(row), ". That is unconfirmed (",
                                      outcome.cause, "); a percentile may need more --seconds.")};
    const std::optional<int64_t> broken = search_.fewest_broken();
    if (broken && tried_.at(*broken).first.Text(col::kStatus) == "skipped") {
      const std::string note =
          "more users were not tried: " + tried_.at(*broken).first.Text(col::kError);
      answer.cells["budget_note"] = note;
      answer.findings.push_back("The budget did not break, and " + Printable(note) + ".");
    } else if (broken) {
      const auto& [above, miss] = tried_.at(*broken);
      answer.findings.push_back(absl::StrCat(
          "With ", *broken, " it does not (", miss.cause,
          "): ", above.ok() ? FiguresOf(above) + "." : Printable(above.Text(col::kError))));
    } else if (!search_.Next() && users < kMostTunedUsers) {
      answer.findings.push_back(
          absl::StrCat("No more contexts of ", job_.context(), " tokens fit in its memory."));
    }
    if (search_.Next())
      answer.findings.emplace_back("The search ended early, so more users may keep it too.");
    return answer;
  }

  TuneJob& job_;
  const Budget budget_;
  const Knob::Value split_;
  UserSearch search_;
  std::map<int64_t, std::pair<ResultRow, LoadOutcome>> tried_;
  double request_seconds_ = 0;
};

}  // namespace

absl::StatusOr<TuneAnswer> TuneUsers(TuneJob& job) {
  ASSIGN_OR_RETURN(Budget budget, ParseBudget(job.options.budget));
  ASSIGN_OR_RETURN(Knobs knobs, Knobs::For(job));
  return LoadTrials(job, std::move(budget), knobs.splits().front(), knobs.most_users()).Tune();
}

}  // namespace ridgeline
