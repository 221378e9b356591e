#include "coordinator/present/health_text.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/health/checks.h"

namespace ridgeline {
namespace {

bool BearsOn(const v1::HealthCheck& check, const ResultRow& row) {
  const std::string roof = row.Text(col::kRoof);
  if (check.check() == health::kBandwidthCheck) return roof != "compute";
  if (check.check() == health::kComputeCheck) return roof != "memory";
  return check.check() != health::kEngineBuildCheck ||
         absl::StrContains("; " + check.measured(), "; " + row.Text(col::kEngine) + " lacks ");
}

}  // namespace

std::string CheckText(const v1::HealthCheck& check) {
  if (check.measured().empty()) return Printable(absl::StrCat(check.check(), ": ", check.basis()));
  return Printable(absl::StrCat(check.check(), ": ", check.measured(),
                                check.expected().empty() ? "" : " against ", check.expected(), " (",
                                check.basis(), ")"));
}

std::string WarningsText(const v1::DeviceHealth& health) {
  std::vector<std::string> warnings;
  for (const v1::HealthCheck& check : health.checks()) {
    if (check.state() == health::kWarn) warnings.push_back(CheckText(check));
  }
  return absl::StrJoin(warnings, "; ");
}

std::vector<std::string> WarningsAbout(const Rows& rows, const v1::ListAgentsResponse& fleet) {
  std::map<std::string, const v1::DeviceHealth*> warned;
  for (const v1::AgentStatus& agent : fleet.agents()) {
    for (const v1::DeviceHealth& known : agent.health()) {
      if (known.state() == health::kWarn) warned[known.device_id()] = &known;
    }
  }
  std::vector<std::string> sentences;
  if (warned.empty()) return sentences;
  for (const Rows& own : GroupRows(rows, {col::kDeviceId})) {
    const auto found = warned.find(own.front().Text(col::kDeviceId));
    if (found == warned.end()) continue;
    v1::DeviceHealth bearing = *found->second;
    google::protobuf::erase_if(*bearing.mutable_checks(), [&](const v1::HealthCheck& check) {
      return std::ranges::none_of(own, [&](const ResultRow& row) { return BearsOn(check, row); });
    });
    if (const std::string text = WarningsText(bearing); !text.empty())
      sentences.push_back(absl::StrCat("On ", bearing.checked_at().substr(0, 10),
                                       ", `health` warned of ", DeviceText(own.front()), ". ", text,
                                       "."));
  }
  return sentences;
}

}  // namespace ridgeline
