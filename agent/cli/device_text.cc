#include "agent/cli/device_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "common/rpc/engine_offers.h"
#include "common/text/row_writer.h"
#include "common/text/text.h"

namespace ridgeline {
namespace {

std::string Fact(const std::string& name, const std::string& value) {
  if (value.empty()) return "";
  const std::string label = "  " + Printable(absl::StrReplaceAll(name, {{"_", " "}}));
  const std::string indent(std::max<size_t>(26, label.size() + 1), ' ');
  return Wrapped(Printable(value), indent).replace(0, label.size(), label);
}

std::string Facts(const google::protobuf::Map<std::string, std::string>& facts) {
  std::string text;
  for (const auto& [name, value] : std::map<std::string, std::string>(facts.begin(), facts.end())) {
    text += Fact(name, value);
  }
  return text;
}

}  // namespace

std::string HostText(const v1::Host& host) {
  return absl::StrCat("Host ", Printable(host.agent()), "\n",
                      Fact("ridgeline", host.ridgeline_version()), Facts(host.facts()));
}

std::string DeviceText(const LocalDevice& local) {
  const v1::Device& device = local.device;
  std::string engines;
  for (const v1::Engine& engine : device.engines()) {
    engines += Fact("engine " + engine.name(),
                    engine.unusable().empty()
                        ? absl::StrCat(engine.has_version() ? engine.version() : engine.kind(),
                                       ", in ", absl::StrJoin(engine.precisions(), ", "))
                        : "unusable: " + engine.unusable());
  }
  return absl::StrCat(
      Printable(absl::StrCat(device.name(), " (", device.device_id(), ")")), "\n",
      Fact(UsableEngines(device).empty() ? "unusable" : "built-in engine", device.unusable()),
      Fact("kind", device.kind()), Fact("backend", device.backend()),
      Fact("vendor", device.vendor()), Fact("driver", device.driver()),
      Fact("engine", device.engine_version()), Fact("runner", local.runner.program),
      Fact("precisions", absl::StrJoin(device.precisions(), ", ")),
      Fact("memory", device.has_memory_bytes() ? HumanBytes(device.memory_bytes()) : ""),
      Fact("usable cores", ExactText(CountOrNull(device.usable_cores()))), Facts(device.facts()),
      engines);
}

}  // namespace ridgeline
