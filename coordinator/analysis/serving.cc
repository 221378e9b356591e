#include "coordinator/analysis/serving.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/rpc/conversions.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/explanation.h"
#include "coordinator/analysis/row_text.h"

namespace ridgeline {
namespace {

void AddModelledLimits(const ResultRow& judged, const v1::GetResultResponse& result,
                       ServingExplanation& server) {
  const Architecture shape = FromProto(result.shape());
  const Formats formats = AsStored(FormatsOf(judged), result.conditions());
  const Ceilings ceilings = FromProto(result.ceilings());
  const Work work = WorkOf(judged);
  const Work steps{Phase::kDecode, work.sequence_length, work.batch_size, work.new_tokens};
  server.compute_from_users = ComputeFromBatch(steps, shape, formats, ceilings);
  server.findings.push_back(
      !server.compute_from_users
          ? "Its steps never leave the memory roof: each further user brings a KV cache to read."
      : *server.compute_from_users == 1
          ? "Its steps are under the compute roof from the first user, so each further one slows "
            "the others."
          : absl::StrCat("Its steps leave the memory roof at ",
                         Counted(*server.compute_from_users, "user"),
                         ". Below that, users share each reading of the weights; beyond it, each "
                         "slows the others."));

  const auto floor_of = [&](Work part) {
    const Cost cost = CostOf(shape, formats, part, EvenRouting(shape, part));
    return FloorsOf(cost, RoofsFor(ceilings, cost)).sum();
  };
  server.findings.push_back(absl::StrCat(
      "With ", Counted(work.batch_size, "user"), ", prompts are ",
      Percent(floor_of({Phase::kPrefill, work.sequence_length, work.batch_size}) / floor_of(work)),
      " of the least time that the work can take."));

  if (!result.device().has_memory_bytes()) return;
  const double cache_bytes =
      2.0 * shape.layers * shape.kv_width() * work.positions() * SizesOf(shape, formats).kv_cache;
  const double room = result.device().memory_bytes() - MatrixBytes(shape, formats);
  server.cache_fits_users = static_cast<int64_t>(std::max(room / cache_bytes, 0.0));
  server.findings.push_back(absl::StrCat("Each user's KV cache takes ", HumanBytes(cache_bytes),
                                         ". Beside the weights, it stops fitting in the device's ",
                                         HumanBytes(result.device().memory_bytes()),
                                         " after at most ",
                                         Counted(*server.cache_fits_users, "user"), "."));
}

absl::StatusOr<ServingExplanation> ExplainServer(std::vector<ResultRow> rows,
                                                 const ProvenanceSource& provenance) {
  std::ranges::sort(rows, {}, [](const ResultRow& row) {
    return row.Select(std::array{"request_rate", "batch_size"});
  });
  ServingExplanation server{rows};
  const ResultRow best =
      std::ranges::max(rows, {}, [](const ResultRow& row) { return row.Number("tokens_per_sec"); });
  server.findings.push_back(absl::StrCat(
      "It is busiest with ", LoadText(best), ", at ", Shown(best, "tokens_per_sec", ThreeDigits),
      " tokens a second",
      best.Number("roof_fraction") ? absl::StrCat(": ", Shown(best, "roof_fraction", Percent),
                                                  " of the ", best.Text("roof"), " roof.")
                                   : ". There are no ceilings to judge that by."));
  if (best.Text("bound") == "software")
    server.findings.back() += " The server's software, more than the hardware, is the limit.";
  const auto overloaded =
      std::ranges::find_if(rows, [](const ResultRow& row) { return row.HasFlag(kOverloadedFlag); });
  if (overloaded != rows.end())
    server.findings.push_back("Its queue grows without end from " + LoadText(*overloaded) + ".");
  if (!best.Number("roof_fraction")) return server;
  ASSIGN_OR_RETURN(const v1::GetResultResponse result, provenance(best));
  AddModelledLimits(best, result, server);
  return server;
}

}  // namespace

std::string LoadText(const ResultRow& row) {
  const int64_t count = row.Count("batch_size");
  if (!row.Number("request_rate")) return Counted(count, "user");
  return absl::StrCat(Shown(row, "request_rate", ThreeDigits), " requests a second",
                      count > 0 ? " on " + Counted(count, "slot") : "");
}

std::string ServingExplanation::Heading() const {
  const ResultRow& row = rows.front();
  return absl::StrCat(DeviceText(row), ": serving ", row.Count("sequence_length"),
                      " tokens in and ", row.Count("new_tokens"), " out of ", SetupText(row));
}

absl::StatusOr<std::vector<ServingExplanation>> ExplainServing(const std::vector<ResultRow>& rows,
                                                               const ProvenanceSource& provenance) {
  std::vector<ResultRow> served;
  std::ranges::copy_if(rows, std::back_inserter(served), IsServing);
  const Columns server = Without(CaseColumns(), {"batch_size", "request_rate"});
  const auto key_of = [&](const ResultRow& row) {
    std::vector<Cell> key = row.Select(server);
    key.emplace_back(DeviceText(row));
    return key;
  };
  std::vector<ServingExplanation> explanations;
  for (const std::vector<ResultRow>& loads : GroupBy(served, key_of)) {
    ASSIGN_OR_RETURN(explanations.emplace_back(),
                     Capture([&] { return ExplainServer(loads, provenance); }));
  }
  return explanations;
}

}  // namespace ridgeline
