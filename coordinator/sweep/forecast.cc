#include "coordinator/sweep/forecast.h"

#include <absl/strings/str_cat.h>

#include <map>

#include "common/rpc/conversions.h"
#include "common/rpc/model_names.h"
#include "common/system/hub_settings.h"
#include "common/system/paths.h"
#include "model/checkpoint.h"
#include "model/error.h"
#include "model/formats/gguf_names.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;

// Nothing if only a download could tell. Throws Error.
std::optional<Architecture> ReadHere(const v1::Model& model, const fs::path& sweep_folder) {
  const bool random = model.weights() == kRandom;
  const std::string& location = model.location();
  for (const fs::path& base : {sweep_folder, fs::path(".")}) {
    const fs::path folder = base / ExpandHome(location);
    if (model.has_shape() ||
        !(fs::is_directory(folder) || (IsGgufName(folder) && fs::exists(folder))))
      continue;
    return random ? ReadConfig(folder).architecture : OpenCheckpoint(folder)->architecture();
  }
  if (AsHubFile(location)) return std::nullopt;
  if (IsGgufName(location)) throw Error(Fault::kInvalid, "there is no such file; check the path");
  if (!IsHubId(location)) throw Error(Fault::kInvalid, "there is no such folder; check the path");
  const HubSettings hub = HubSettingsFromEnvironment();
  const std::string commit = CachedCommit(hub, location);
  const fs::path snapshot = CacheFolderOf(hub, location) / "snapshots" / commit;
  if (!commit.empty() && fs::exists(snapshot / kConfigFile))
    return random ? ReadConfig(snapshot).architecture : ReadExactConfig(snapshot);
  if (hub.offline)
    throw Error(Fault::kInvalid, "it is not in the cache, and HF_HUB_OFFLINE forbids a download");
  return std::nullopt;
}

void CheckModel(const v1::Model& model, const Work& longest,
                const std::optional<fs::path>& sweep_folder) {
  if (model.has_shape() && model.weights() == kRandom) return;

  const std::optional<Architecture> shape =
      sweep_folder ? ReadHere(model, *sweep_folder) : std::nullopt;
  if (const auto overflow = shape ? ContextOverflow(longest, *shape) : std::nullopt)
    throw Error(Fault::kInvalid, *overflow);
}

}  // namespace

std::vector<std::string> ForeseenFailures(const v1::Plan& plan,
                                          const std::optional<fs::path>& sweep_folder) {
  if (IsMatmul(plan.cases(0).setup())) return {};
  std::map<std::string, const v1::Model*> models;
  Work longest;
  for (const v1::Case& next : plan.cases()) {
    const v1::Model& model = next.setup().model();
    models[absl::StrCat(model.name(), model.weights() == kRandom ? " with random weights" : "")] =
        &model;
    longest = std::ranges::max(longest, FromProto(next.work()), {}, &Work::positions);
  }
  std::vector<std::string> problems;
  for (const auto& [name, model] : models) {
    try {
      CheckModel(*model, longest, sweep_folder);
    } catch (const std::exception& error) {
      problems.push_back(absl::StrCat(name, " will fail: ", error.what()));
    }
  }
  return problems;
}

}  // namespace ridgeline
