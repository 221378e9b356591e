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
#include "model/model_label.h"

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

// Only the built-in engine must know a model. Any other may read what Ridgeline cannot, and a
// running server needs no file at all.
void CheckForOtherEngines(const v1::Model& model, const fs::path& sweep_folder) {
  const std::string& location = model.location();
  const bool is_path =
      IsGgufName(location) ? !AsHubFile(location) : location.find_first_of("./~") == 0;
  if (!is_path) return;
  for (const fs::path& base : {sweep_folder, fs::path(".")}) {
    if (!fs::exists(base / ExpandHome(location))) continue;
    ReadLabel(base / ExpandHome(location));
    return;
  }
  throw Error(Fault::kInvalid, "there is no such file or folder; check the path");
}

struct Use {
  const v1::Model* model = nullptr;
  bool by_own_engine = false;
  bool by_other_engines = false;
};

// Empty if there is none.
std::string ProblemOf(const Use& use, const Work& longest, const fs::path& sweep_folder) {
  if (use.model->has_shape() && use.model->weights() == kRandom) return "";
  std::optional<Architecture> shape;
  try {
    if (use.by_other_engines) CheckForOtherEngines(*use.model, sweep_folder);
  } catch (const std::exception& error) {
    return absl::StrCat("will fail: ", error.what());
  }
  try {
    shape = ReadHere(*use.model, sweep_folder);
  } catch (const std::exception& error) {
    if (!use.by_own_engine) return "";
    return absl::StrCat("will fail", use.by_other_engines ? " in the engine ridgeline: " : ": ",
                        error.what());
  }
  const auto overflow = shape ? ContextOverflow(longest, *shape) : std::nullopt;
  return overflow ? "will fail: " + *overflow : "";
}

}  // namespace

std::vector<std::string> ForeseenFailures(const v1::Plan& plan,
                                          const std::optional<fs::path>& sweep_folder) {
  if (!sweep_folder || !HasModel(plan.cases(0).setup())) return {};
  std::map<std::string, Use> uses;
  Work longest;
  for (const v1::Case& next : plan.cases()) {
    const v1::Model& model = next.setup().model();
    Use& use =
        uses[absl::StrCat(model.name(), model.weights() == kRandom ? " with random weights" : "")];
    use.model = &model;
    (next.setup().engine().empty() ? use.by_own_engine : use.by_other_engines) = true;
    longest = std::ranges::max(longest, FromProto(next.work()), {}, &Work::positions);
  }
  std::vector<std::string> problems;
  for (const auto& [name, use] : uses) {
    if (const std::string problem = ProblemOf(use, longest, *sweep_folder); !problem.empty())
      problems.push_back(absl::StrCat(name, " ", problem));
  }
  return problems;
}

}  // namespace ridgeline
