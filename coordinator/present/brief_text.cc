#include "coordinator/present/brief_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "common/text/text.h"
#include "coordinator/analysis/aggregates.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/present/report_text.h"

namespace ridgeline {
namespace {

constexpr size_t kMostFindings = 5;

// For more set-ups than can be named one by one.
std::vector<std::string> Overview(Rows rows) {
  std::erase_if(rows, [](const ResultRow& row) { return !row.has_model(); });
  Observations observations;
  for (const ResultRow& row : rows) observations.Add(row);
  return Headlines(rows, Rank(observations, Contender::kDevice), {}, /*failures=*/0);
}

}  // namespace

std::string BriefText(const Explained& explained, const std::vector<std::string>& warnings) {
  const std::string device = DeviceText(explained.rows.front());
  const bool is_one_device = std::ranges::all_of(
      explained.rows, [&](const ResultRow& row) { return DeviceText(row) == device; });
  const auto under = [&](std::string_view heading, const std::string& finding) {
    if (is_one_device) absl::ConsumePrefix(&heading, device + ": ");
    return absl::StrCat(heading, heading.empty() ? "" : ". ", finding);
  };
  std::vector<std::vector<std::string>> kinds = {warnings};
  const auto add_kind = [&](const auto& subjects, const auto& finding_of) {
    std::vector<std::string>& kind = kinds.emplace_back();
    for (size_t i = 0; i < std::min(subjects.size(), kMostFindings); ++i)
      kind.push_back(finding_of(subjects[i]));
  };
  const auto briefly = [&](const auto& one) { return under(HeadingOf(one), BriefFinding(one)); };
  if (explained.explanations.size() > kMostFindings) {
    kinds.push_back(Overview(explained.rows));
  } else {
    add_kind(explained.explanations, briefly);
  }
  add_kind(explained.servers, briefly);
  std::vector<Experiment> experiments(explained.experiments.rbegin(), explained.experiments.rend());
  // Batching is in every sweep with two batch sizes, whether or not that is its question.
  std::erase_if(experiments, [](const Experiment& one) { return one.findings.empty(); });
  std::ranges::stable_partition(experiments,
                                [](const Experiment& one) { return one.kind != "batching"; });
  add_kind(experiments, [&](const Experiment& one) {
    return absl::StrCat(std::string(one.kind), ", on ",
                        is_one_device ? "" : DeviceText(one.example) + " with ", one.subject, ". ",
                        one.findings.front());
  });
  add_kind(explained.borrowers, [&](const Rows& rows) {
    return under(is_one_device ? "" : DeviceText(rows.front()), FindingsOfBorrowers(rows).front());
  });
  add_kind(explained.studies, [&](const ScalingStudy& study) {
    return under(HeadingOf(study), Findings(study).front());
  });

  // Each kind gets its first in before any gets its second, and then they stand kind by kind.
  std::vector<size_t> counts(kinds.size());
  for (size_t turn = 0, taken = 0; turn < kMostFindings; ++turn) {
    for (size_t kind = 0; kind < kinds.size(); ++kind) {
      if (turn >= kinds[kind].size() || taken == kMostFindings) continue;
      ++counts[kind];
      ++taken;
    }
  }
  std::vector<std::string> findings;
  for (size_t kind = 0; kind < kinds.size(); ++kind)
    findings.insert(findings.end(), kinds[kind].begin(), kinds[kind].begin() + counts[kind]);
  return Bullets(is_one_device ? device : "Findings", findings);
}

std::string FullText(const Explained& explained, const std::vector<std::string>& warnings) {
  std::vector<std::string> blocks;
  if (!warnings.empty()) blocks.push_back(Bullets("Health", warnings));
  for (const Explanation& explanation : explained.explanations)
    blocks.push_back(TextOf(explanation));
  for (const Rows& device : explained.borrowers) blocks.push_back(TextOfBorrowers(device));
  for (const ServingExplanation& server : explained.servers) blocks.push_back(TextOf(server));
  for (const ScalingStudy& study : explained.studies) blocks.push_back(TextOf(study));
  for (const Experiment& experiment : explained.experiments) blocks.push_back(TextOf(experiment));
  return absl::StrJoin(blocks, "\n");
}

}  // namespace ridgeline
