// Experiments that change how much work there is.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/rpc/conversions.h"
#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/experiments/finders.h"
#include "measure/work_cost.h"

namespace ridgeline::experiments {
namespace {

using absl::StrCat;

double CacheShare(const ResultRow& row, const CostModel& model) {
  return model.At(WorkOf(row)).kv_cache_bytes / *row.Number(col::kBytes);
}

std::string ContextFinding(const Rows& context, const CostModel& model, Evidence& details) {
  const ResultRow& first = context.front();
  const ResultRow& last = context.back();
  const auto outweighs = std::ranges::find_if(
      context, [&](const ResultRow& row) { return CacheShare(row, model) > 0.5; });
  return StrCat("At context ", first.Count(col::kSequenceLength), ", batch ",
                last.Count(col::kBatchSize), " gives ",
                Times(Speedup(last, first, details) * last.Count(col::kBatchSize) /
                      first.Count(col::kBatchSize)),
                " the throughput of batch ", first.Count(col::kBatchSize),
                ", and the KV cache goes from ", Percent(CacheShare(first, model)), " to ",
                Percent(CacheShare(last, model)), " of a step's bytes.",
                outweighs == context.end()
                    ? ""
                    : StrCat(" From batch ", outweighs->Count(col::kBatchSize),
                             " on it is most of them, and batching cannot "
                             "share it out as it does the weights."));
}

// What `part` has less of than `whole`. Empty unless that is all that differs.
std::string Pruned(const Architecture& part, const Architecture& whole) {
  Architecture regrown = part;
  regrown.context = whole.context;
  std::vector<std::string> cuts;
  for (const auto& [size, name] : {std::pair(&Architecture::layers, " layers"),
                                   {&Architecture::heads, " heads"},
                                   {&Architecture::mlp_width, " MLP width"}}) {
    if (part.*size > whole.*size) return "";
    if (part.*size < whole.*size) cuts.push_back(StrCat(part.*size, " of ", whole.*size, name));
    regrown.*size = whole.*size;
  }
  return Describe(regrown) == Describe(whole) ? absl::StrJoin(cuts, ", ") : "";
}

std::string ShareOf(const std::string& column, const ResultRow& row, const ResultRow& base) {
  return Percent(row.Number(column).value_or(0) / base.Number(column).value_or(1));
}

}  // namespace

Found Batching(const Rows& rows, Evidence& details) {
  Found found;
  for (Rows setup : SetupsVarying(rows, "")) {
    std::erase_if(setup, [](const ResultRow& row) {
      return row.Text(col::kPhase) != "decode" || !row.Number(col::kBytes);
    });
    std::ranges::sort(setup, {}, WorkOf);
    std::vector<Rows> contexts = GroupRows(setup, Without(WorkColumns(), {col::kBatchSize}));
    std::erase_if(contexts, [](const Rows& context) { return context.size() < 2; });
    if (contexts.empty() || !details(setup.front()).has_shape()) continue;
    const v1::GetResultResponse& first = details(setup.front());
    const CostModel model =
        CostModelOf(first.shape(), FormatsOf(setup.front()), first.conditions());
    Experiment batching{.kind = "batching",
                        .subject = SetupText(setup.front()),
                        .x_unit = "batch size",
                        .value_unit = "tokens/s",
                        .example = setup.front()};
    for (const Rows& context : contexts) {
      for (const ResultRow& row : context) {
        batching.outcomes.push_back(
            {row,
             StrCat("context ", row.Count(col::kSequenceLength), " +", row.Count(col::kNewTokens)),
             row.Number(col::kBatchSize), row.Number(col::kTokensPerSec).value_or(0),
             "KV cache " + Percent(CacheShare(row, model)) + " of the bytes"});
      }
    }
    batching.findings = {ContextFinding(contexts.front(), model, details)};
    if (contexts.size() > 1)
      batching.findings.push_back(ContextFinding(contexts.back(), model, details));
    found.push_back(std::move(batching));
  }
  return found;
}

Found Pruning(const Rows& rows, Evidence& details) {
  Found found;
  for (const Rows& setup : SetupsVarying(rows, col::kModel)) {
    std::vector<Rows> models = GroupRows(setup, {col::kModel, col::kModelDigest});
    if (models.size() < 2) continue;
    std::erase_if(models, [&](const Rows& model) {
      return !HasArchitecture(details(model.front()).shape());
    });
    if (models.size() < 2) continue;
    const auto shape_of = [&](const Rows& model) {
      return FromProto(details(model.front()).shape());
    };
    const Rows& whole = *std::ranges::max_element(
        models, {}, [&](const Rows& model) { return MatrixWeights(shape_of(model)); });
    Experiment pruning{.kind = "pruning",
                       .subject = SetupText(whole.front()),
                       .value_unit = "speed-up",
                       .example = whole.front()};
    std::map<Work, const ResultRow*> unpruned;
    for (const ResultRow& row : whole) unpruned.emplace(WorkOf(row), &row);
    for (const Rows& model : models) {
      const std::string cuts = Pruned(shape_of(model), shape_of(whole));
      const std::string name = Printable(model.front().Text(col::kModel));
      std::vector<Outcome> outcomes;
      for (const ResultRow& row : model) {
        if (cuts.empty() || !unpruned.contains(WorkOf(row))) continue;
        const ResultRow* const base = unpruned.at(WorkOf(row));
        outcomes.push_back({row,
                            StrCat(name, ", ", WorkText(row)),
                            {},
                            Speedup(row, *base, details),
                            StrCat(ShareOf(col::kFlops, row, *base), " of the FLOPs, ",
                                   ShareOf(col::kBytes, row, *base), " of the bytes")});
      }
      if (outcomes.empty()) continue;
      pruning.findings.push_back(
          StrCat(name, ", with ", cuts, ", is ", SpeedupRange(outcomes, &Outcome::note), "."));
      pruning.outcomes.insert(pruning.outcomes.end(), outcomes.begin(), outcomes.end());
    }
    if (pruning.outcomes.empty()) continue;
    pruning.findings.emplace_back(
        "These are speeds alone, and say nothing of what pruning does to a model's text.");
    found.push_back(std::move(pruning));
  }
  return found;
}

}  // namespace ridgeline::experiments
