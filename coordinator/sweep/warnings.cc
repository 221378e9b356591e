#include "coordinator/sweep/warnings.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <map>

#include "common/rpc/conversions.h"
#include "coordinator/sweep/sweep_file.h"
#include "measure/columns.h"
#include "measure/keys.h"

namespace ridgeline {
namespace {

// Empty if some case's phase is one in which a key `applies`.
std::string WhyNoPhase(const v1::Plan& plan, bool (*applies)(Phase)) {
  const auto has_it = [&](const v1::Case& c) { return applies(ParsePhase(c.work().phase())); };
  if (std::ranges::any_of(plan.cases(), has_it)) return "";
  std::vector<std::string_view> phases(kPhaseNames.begin(), kPhaseNames.end());
  std::erase_if(phases, [&](std::string_view name) { return !applies(ParsePhase(name)); });
  return absl::StrCat("it needs the phase ", absl::StrJoin(phases, " or "));
}

// By the sweep's key, why it would apply to no case. The reason is empty if it would.
std::map<std::string_view, std::string> IdleKeys(const v1::Plan& plan) {
  std::map<std::string_view, std::string> idle;
  for (const Key& key : Keys()) idle[key.sweep_key] = WhyNoPhase(plan, key.applies);
  idle["kv_types"] = WhyNoPhase(plan, [](Phase phase) { return TraitsOf(phase).uses_cache; });
  const auto no_setup = [&](const auto& test) {
    return std::ranges::none_of(plan.cases(), test, &v1::Case::setup);
  };
  if (no_setup([](const v1::Setup& setup) { return !setup.draft().empty(); }))
    idle[FindKey(col::kDraftTokens)->sweep_key] = "it needs a model under `drafts`";
  if (no_setup([](const v1::Setup& setup) { return !setup.engine().empty(); }))
    idle[FindKey(col::kSettings)->sweep_key] = "only a declared engine has any";
  return idle;
}

size_t MostSetupsOfOneWork(const v1::Plan& plan) {
  std::map<std::string, size_t> counts;
  size_t most = 0;
  for (const v1::Case& c : plan.cases())
    most = std::max(most, ++counts[c.work().SerializeAsString()]);
  return most;
}

}  // namespace

void AddWarnings(const Section& sweep, const std::string& file_name, v1::Plan& plan) {
  if (!HasModel(plan.cases(0).setup())) return;
  const auto warn = [&](std::string_view key, const Value& value, const std::string& reason) {
    plan.add_warnings(absl::StrCat(file_name, ":", value.node().line, ": ", key,
                                   " applies to no case, since ", reason));
  };
  for (const auto& [key, reason] : IdleKeys(plan)) {
    if (const std::optional<Value> value = sweep.Find(key); value && !reason.empty())
      warn(key, *value, reason);
  }
  const std::optional<Value> quality = sweep.Find(kMeasuresQuality);
  if (quality && quality->Boolean() &&
      std::ranges::none_of(plan.cases(), &v1::Setup::quality, &v1::Case::setup))
    warn(kMeasuresQuality, *quality, "random weights have no perplexity");
  if (const size_t most = MostSetupsOfOneWork(plan);
      most > kMostSetupsInTurns && !plan.method().unpaired()) {
    plan.add_warnings(absl::StrCat(file_name, ": only ", kMostSetupsInTurns, " of its ", most,
                                   " set-ups take turns at a time, so a pin would not reach all; "
                                   "split the sweep, and give each part the pin"));
  }
}

}  // namespace ridgeline
