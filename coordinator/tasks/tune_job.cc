#include "coordinator/tasks/tune_job.h"

#include <absl/strings/str_cat.h>

#include "common/rpc/engine_offers.h"
#include "common/system/clock.h"
#include "common/system/paths.h"
#include "common/system/status.h"

namespace ridgeline {
namespace {

std::string PhaseOf(const TuneOptions& options) {
  return options.budget.empty() ? options.phase : "serve";
}

int64_t LengthOf(const TuneOptions& options) {
  return options.sequence_length.value_or(TraitsOfPhase(PhaseOf(options)).makes_tokens ? 128 : 512);
}

int64_t NewTokensOf(const TuneOptions& options) {
  if (!TraitsOfPhase(PhaseOf(options)).makes_tokens) return 0;
  return options.new_tokens.value_or(options.budget.empty() ? 16 : 32);
}

v1::Engine OfferOrNone(const v1::Device& device, const std::string& engine) {
  const v1::Engine* const offer = OfferOf(device, engine);
  return offer != nullptr ? *offer : v1::Engine();
}

}  // namespace

TuneJob::TuneJob(SweepSession& session, const TuneOptions& options, const Target::Model& model,
                 const v1::Device& device, double seconds)
    : session(session),
      options(options),
      model(model),
      device(device),
      offer(OfferOrNone(device, model.engines.front())),
      seconds(seconds),
      start_(SystemClock().Monotonic()) {}

double TuneJob::SecondsSpent() const {
  return absl::ToDoubleSeconds(SystemClock().Monotonic() - start_);
}

int64_t TuneJob::context() const {
  constexpr int64_t kCells = 256;
  return options.context.value_or((PositionsOfTrials(options) + kCells) / kCells * kCells);
}

absl::StatusOr<Rows> TuneJob::Run(const std::string& lines, double until,
                                  const std::string& activity) {
  if (SecondsSpent() >= until || session.is_interrupted()) return Rows();
  v1::SubmitSweepRequest request;
  request.set_file_name("tune");
  request.set_file_text(SweepLines(options, model, {device.device_id()}) + lines);
  request.set_deadline_seconds(std::max(until - SecondsSpent(), 0.001));
  ASSIGN_OR_RETURN(const v1::SweepStatus status, session.Run(request, [&](const v1::SweepStatus&) {
    session.ShowProgress(std::min(SecondsSpent() / seconds, 1.0),
                         device.device_id() + ": " + activity);
    return "";
  }));
  ASSIGN_OR_RETURN(const auto connection, session.Connect());
  return AllRows(connection->Results(), QueryOf(FilterOf(status)));
}

TuneAnswer TuneJob::AnswerFrom(const ResultRow& row) const {
  TuneAnswer answer;
  for (const std::string& column : ColumnNames()) answer.cells[column] = row.At(column);
  answer.cells[col::kSettings] = row.Text(col::kSettings).empty() ? "{}" : row.Text(col::kSettings);
  Deployment deployment{model.name, context()};
  std::error_code ignored;
  if (std::filesystem::exists(ExpandHome(model.name), ignored))
    deployment.model = std::filesystem::absolute(ExpandHome(model.name)).lexically_normal();
  if (const std::string& file = options.target.engines_file; !file.empty())
    deployment.folder = std::filesystem::absolute(file).parent_path();
  answer.cells["command"] = TextOrNull(StartCommand(row, offer, deployment));
  return answer;
}

int64_t PositionsOfTrials(const TuneOptions& options) {
  return LengthOf(options) + NewTokensOf(options);
}

std::string SweepLines(const TuneOptions& options, const Target::Model& model,
                       const std::vector<std::string>& devices) {
  return absl::StrCat(
      "name: tune\n", KeysOf(model, "\n"), "\n", LinesOf(options.target, devices),
      "phases: ", YamlList({PhaseOf(options)}), "\nsequence_lengths: ", LengthOf(options),
      NewTokensOf(options) > 0 ? absl::StrCat("\nnew_tokens: ", NewTokensOf(options)) : "",
      "\nenergy: false\n");
}

}  // namespace ridgeline
