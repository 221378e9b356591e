// Runs the search's trials as sweeps, and puts what it has found into words.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/tasks/tune_knobs.h"
#include "coordinator/tuning/settings_search.h"

namespace ridgeline {
namespace {

class SweptTrials : public Trials {
 public:
  SweptTrials(TuneJob& job, Knobs knobs) : job_(job), knobs_(std::move(knobs)) {}

  absl::StatusOr<TuneAnswer> Tune() {
    ASSIGN_OR_RETURN(SearchSpace space, Scout());
    knobs_.TakeDefaultsFrom(*scouted_, job_.options.kv_types);
    ASSIGN_OR_RETURN(space.choices, knobs_.Choices());
    usual_ = space.choices.front();
    RETURN_IF_ERROR(MeasurePerplexities());
    ASSIGN_OR_RETURN(const Tuned tuned, SearchSettings(space, *this));
    return AnswerOf(tuned, std::ssize(space.choices));
  }

  absl::StatusOr<std::vector<Timing>> Time(const std::vector<Choice>& choices, int64_t rounds,
                                           double until) override {
    ASSIGN_OR_RETURN(const Rows rows,
                     RunChoices(choices, rounds, until, "ceilings: false\n",
                                "trying " + Counted(std::ssize(choices), "setting")));
    ASSIGN_OR_RETURN(const auto connection, job_.session.Connect());
    std::vector<Timing> timings(choices.size());
    for (size_t i = 0; i < choices.size(); ++i) {
      const ResultRow* const row = RowOf(choices[i], rows);
      if (row == nullptr || row->Text(col::kStatus) == "cancelled") continue;
      timings[i].failure = row->Text(col::kError);
      if (!row->ok()) continue;
      ASSIGN_OR_RETURN(const v1::GetResultResponse details, connection->Provenance()(*row));
      for (const v1::Sample& sample : details.samples())
        timings[i].run_seconds[sample.round()] = sample.latency_s() * StepsPerRun(WorkOf(*row));
    }
    return timings;
  }

  absl::StatusOr<Confirmation> Compare(const Choice& winner, int64_t rounds) override {
    constexpr int kMostSweeps = 3;
    std::vector<Choice> sides = {usual_, winner};
    Repeats of_usual;
    Repeats of_winner;
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      const double start = job_.SecondsSpent();
      ASSIGN_OR_RETURN(const Rows rows, RunChoices(sides, rounds, job_.seconds, "",
                                                   "timing the winner against the default"));
      const ResultRow* const usual = RowOf(usual_, rows);
      const ResultRow* const own = RowOf(winner, rows);
      if (own != nullptr && !own->ok() && own->Text(col::kStatus) != "cancelled")
        return Confirmation{.failure = own->Text(col::kError)};
      if (usual == nullptr || own == nullptr || !usual->ok() || !own->ok()) break;
      of_usual.push_back(*usual);
      of_winner.push_back(*own);
      // Two that do not fit side by side take turns by whole sweeps.
      if (!own->Text(col::kTurnGroup).empty() || 2 * job_.SecondsSpent() - start > job_.seconds)
        break;
      std::ranges::reverse(sides);
    }
    if (of_winner.empty()) return Confirmation();
    ASSIGN_OR_RETURN(const auto connection, job_.session.Connect(Connection::Use::kSnapshot));
    Evidence evidence(connection->Provenance());
    const Ratio ratio = RatioOf(of_winner, of_usual, evidence);
    RETURN_IF_ERROR(evidence.status());
    return Confirmation{ratio};
  }

  double SecondsSpent() const override { return job_.SecondsSpent(); }
  bool IsInterrupted() const override { return job_.session.is_interrupted(); }

 private:
  std::string LinesFor(const std::vector<Knob::Value>& values, int64_t rounds,
                       double timeout) const {
    std::string lines = absl::StrCat("batch_sizes: ", job_.options.batch_size,
                                     "\nmeasure: {warmup: 1, runs: ", rounds,
                                     "}\ntimeout_seconds: ", std::ceil(timeout), "\nparts:\n");
    for (const Knob::Value& value : values) absl::StrAppend(&lines, "  - ", PartOf(value), "\n");
    return lines;
  }

  // Times the engine as it comes, for its defaults, its pace and its share of the roof.
  absl::StatusOr<SearchSpace> Scout() {
    constexpr int64_t kRounds = 3;
    constexpr double kProbeSeconds = 4;
    std::string failure = "it did not run within --seconds; raise that";
    for (std::vector<Knob::Value>& splits = knobs_.splits(); !splits.empty();
         splits.erase(splits.begin())) {
      const double start = job_.SecondsSpent();
      ASSIGN_OR_RETURN(const Rows rows, job_.Run(LinesFor({splits.front()}, kRounds, job_.seconds),
                                                 job_.seconds, "timing the default"));
      if (IsInterrupted()) return absl::CancelledError("Interrupted.");
      if (rows.empty() || rows.front().Text(col::kStatus) == "cancelled") break;
      const ResultRow& row = rows.front();
      failure = row.Text(col::kError);
      if (!row.ok()) continue;
      scouted_ = row;
      run_seconds_ = *row.Number(col::kLatencyS) * StepsPerRun(WorkOf(row));
      const double rest = job_.SecondsSpent() - start - (kRounds + 1) * run_seconds_;
      return SearchSpace{.seconds = job_.seconds,
                         .run_seconds = run_seconds_,
                         .start_seconds = std::max(rest - kProbeSeconds, rest / 4),
                         .roof_fraction = row.HasFlag("contended")
                                              ? std::nullopt
                                              : row.Number(col::kRoofFraction)};
    }
    return absl::AbortedError("the default gave no result: " + failure);
  }

  absl::Status MeasurePerplexities() {
    if (job_.options.kv_types.empty()) return absl::OkStatus();
    std::vector<Knob::Value> values;
    for (const std::string& type : Union({scouted_->Text(col::kKvType)}, job_.options.kv_types))
      values.emplace_back(knobs_.ValueOf(usual_)).kv_type = type;
    ASSIGN_OR_RETURN(
        const Rows rows,
        job_.Run("ceilings: false\nquality: true\n" + LinesFor(values, 1, job_.seconds),
                 job_.seconds / 2, "measuring each KV type's perplexity"));
    for (const ResultRow& row : rows)
      perplexities_[row.Text(col::kKvType)] = row.At(col::kPerplexity);
    return absl::OkStatus();
  }

  absl::StatusOr<Rows> RunChoices(const std::vector<Choice>& choices, int64_t rounds, double until,
                                  const std::string& lines, const std::string& activity) {
    std::vector<Knob::Value> values;
    values.reserve(choices.size());
    for (const Choice& choice : choices) values.push_back(knobs_.ValueOf(choice));
    // One that hangs must leave the others their time.
    const double timeout = 3 + job_.seconds / 20 + 20 * (rounds + 1) * run_seconds_;
    ASSIGN_OR_RETURN(Rows rows,
                     job_.Run(lines + LinesFor(values, rounds, timeout), until, activity));
    for (const Choice& choice : choices) {
      if (const ResultRow* row = RowOf(choice, rows); row != nullptr && row->ok())
        newest_.insert_or_assign(choice, *row);
    }
    return rows;
  }

  const ResultRow* RowOf(const Choice& choice, const Rows& rows) const {
    const Knob::Value value = knobs_.ValueOf(choice);
    const auto found = std::ranges::find_if(rows, [&](const ResultRow& row) {
      const std::string type =
          (row.Text(col::kKvType).empty() ? *scouted_ : row).Text(col::kKvType);
      return SettingsIn(row.Text(col::kSettings)) == value.settings &&
             (value.threads == 0 || row.Count(col::kThreads) == value.threads) &&
             (value.kv_type.empty() || type == value.kv_type);
    });
    return found != rows.end() ? &*found : nullptr;
  }

  std::string GainFinding(const Tuned& tuned) const {
    const std::string winner = knobs_.ChangesText(tuned.best);
    if (tuned.best == usual_)
      return tuned.verdict == "same" ? "No setting is faster than the default."
                                     : "So far, no setting is faster than the default.";
    if (!tuned.interval)
      return absl::StrCat("The best so far is ", winner,
                          ". It is unconfirmed, and may owe its place to luck.");
    const std::string gain =
        absl::StrFormat("%s as fast as the default (%.2f to %.2f)", Times(*tuned.speedup),
                        tuned.interval->low, tuned.interval->high);
    return absl::StrCat("Timed afresh, ", winner, " is ", gain,
                        tuned.verdict == "faster" ? "."
                        : tuned.verdict == "same" ? ", which is no gain."
                                                  : ", which proves no gain.");
  }

  static std::string EndingFinding(const Tuned& tuned, int64_t choices) {
    constexpr std::array kReasons = {".", ", and stopped near the roof.",
                                     ", and ran out of time; raise --seconds.",
                                     ", and was interrupted."};
    return absl::StrCat("It tried ", std::max<int64_t>(tuned.tried, 1), " of ",
                        Counted(choices, "combination"),
                        kReasons.at(static_cast<size_t>(tuned.ending)));
  }

  TuneAnswer AnswerOf(const Tuned& tuned, int64_t choices) {
    constexpr size_t kMostFailures = 5;
    const ResultRow& row = newest_.contains(tuned.best) ? newest_.at(tuned.best) : *scouted_;
    // The search's trials run no probes.
    const ResultRow& judged =
        row.Number(col::kRoofFraction) || tuned.best != usual_ ? row : *scouted_;
    TuneAnswer answer = job_.AnswerFrom(row);
    answer.cells["speedup"] = CellOf(tuned.speedup);
    if (tuned.interval) {
      answer.cells["speedup_low"] = tuned.interval->low;
      answer.cells["speedup_high"] = tuned.interval->high;
    }
    answer.cells["verdict"] = std::string(tuned.verdict);
    answer.cells[col::kRoofFraction] = judged.At(col::kRoofFraction);
    answer.cells[col::kBound] = judged.At(col::kBound);
    std::vector<std::string>& findings = answer.findings;
    findings = {GainFinding(tuned),
                absl::StrCat("It gives ", Shown(row, col::kTokensPerSec, ThreeDigits),
                             " tokens/s in ", WorkText(row),
                             judged.Number(col::kRoofFraction)
                                 ? absl::StrCat(", which is ", RoofShareText(judged), " of the ",
                                                judged.Text(col::kRoof), " roof.")
                                 : ".")};
    if (!job_.options.kv_types.empty()) {
      const auto text = [&](const ResultRow& one) {
        const auto* const value = std::get_if<double>(&perplexities_[one.Text(col::kKvType)]);
        return absl::StrCat(value != nullptr ? absl::StrFormat("%.2f", *value) : "unknown", " in ",
                            one.Text(col::kKvType));
      };
      findings.push_back(absl::StrCat("Its perplexity is ", text(row), ", and the default's ",
                                      text(*scouted_), "."));
      answer.cells[col::kPerplexity] = perplexities_[row.Text(col::kKvType)];
      answer.cells["default_perplexity"] = perplexities_[scouted_->Text(col::kKvType)];
    }
    std::vector<std::string> effects;
    effects.reserve(tuned.effects.size());
    for (const auto& [knob, factor] : tuned.effects)
      effects.push_back(
          absl::StrCat(Printable(knobs_.NameOf(knob)), " (up to ", RoughlyTimes(factor), ")"));
    if (!effects.empty())
      findings.push_back("What mattered: " + absl::StrJoin(effects, ", ") + ".");
    findings.push_back(EndingFinding(tuned, choices));
    for (const auto& [choice, cause] : tuned.failures) {
      if (std::distance(tuned.failures.begin(), tuned.failures.find(choice)) == kMostFailures) {
        findings.push_back(
            absl::StrCat("And ", tuned.failures.size() - kMostFailures, " more failed."));
        break;
      }
      findings.push_back(absl::StrCat("No result with ", knobs_.ChangesText(choice), ": ",
                                      Shortened(Printable(cause), 300)));
    }
    return answer;
  }

  TuneJob& job_;
  Knobs knobs_;
  Choice usual_;
  std::optional<ResultRow> scouted_;
  double run_seconds_ = 0;
  std::map<Choice, ResultRow> newest_;  // Good ones.
  std::map<std::string, Cell> perplexities_;
};

}  // namespace

absl::StatusOr<TuneAnswer> TuneSettings(TuneJob& job) {
  ASSIGN_OR_RETURN(Knobs knobs, Knobs::For(job));
  return SweptTrials(job, std::move(knobs)).Tune();
}

}  // namespace ridgeline
