#include "coordinator/commands/model_lookup.h"

#include <iostream>

#include "common/hub/hub.h"
#include "common/rpc/conversions.h"
#include "common/rpc/model_names.h"
#include "common/system/paths.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/commands/connection.h"
#include "coordinator/sweep/models.h"
#include "model/checkpoint.h"
#include "model/families/family.h"
#include "model/formats/gguf_names.h"
#include "model/headers/inventory.h"
#include "model/headers/published_shapes.h"

namespace ridgeline {
namespace {

absl::StatusOr<Inventory> InventoryOnHub(const std::string& location) {
  const std::optional<HubFile> gguf = AsHubFile(location);
  const HubSettings settings = HubSettingsFromEnvironment();
  const Task task;
  HubRepository repository(settings, gguf ? gguf->id : location, SystemClock(), task);
  const auto open = [&](const std::filesystem::path& name) {
    absl::StatusOr<OpenedFile> file = repository.Open(name);
    if (!file.ok())
      throw Error(Fault::kInvalid, "cannot get ", location, ": ", file.status().message(),
                  "; check the name, and HF_TOKEN if it is gated");
    return *std::move(file);
  };
  if (gguf) return ReadInventory(gguf->path, open);
  if (const absl::Status config = repository.Fetch(kConfigFile); !config.ok())
    return absl::InvalidArgumentError(absl::StrCat(
        location,
        " is no file or folder here, and the Hub gives no config for it: ", config.message(),
        "; check the name, and HF_TOKEN if it is gated. A GGUF file there is named as "
        "OWNER/NAME:FILE.gguf"));
  std::vector<std::filesystem::path> files = {kWeightsFile};
  if (!std::filesystem::exists(repository.folder() / kWeightsFile) &&
      repository.Fetch(kShardIndexFile).ok()) {
    files = WeightFiles(repository.folder());
    for (std::filesystem::path& file : files) file = file.filename();
  }
  return ReadInventory(repository.folder(), open, files);
}

KnownModel WithLedger(KnownModel model, Ledger ledger) {
  if (ledger.precision.empty()) ledger.precision = "unknown";
  model.precision = ledger.precision;
  model.ledger = std::move(ledger);
  return model;
}

// A config alone is enough for a family that Ridgeline runs.
absl::StatusOr<KnownModel> ModelOnDisk(const std::string& text) {
  const std::filesystem::path path = ExpandHome(text);
  const bool is_config = !IsGguf(path) && !std::filesystem::is_directory(path);
  if (is_config && path.extension() == ".safetensors")
    return absl::InvalidArgumentError(
        text + " is a part of a checkpoint; name the folder that holds it and its config.json");
  const absl::StatusOr<Ledger> ledger = Capture([&]() -> absl::StatusOr<Ledger> {
    return LedgerOf(
        ReadInventory(is_config ? std::filesystem::absolute(path).parent_path() : path));
  });
  if (IsGguf(path)) {
    RETURN_IF_ERROR(ledger.status());
    if (std::ranges::count(FamilyNames(), ledger->family) == 0 ||
        !IsOwnPrecision(ledger->precision))
      return WithLedger({text}, *ledger);
  }
  const absl::StatusOr<Config> config =
      Capture([&]() -> absl::StatusOr<Config> { return ReadConfig(path); });
  const bool has_ledger = ledger.ok() && (!is_config || path.filename() == kConfigFile);
  if (!config.ok() || (config->unimplemented && has_ledger)) {
    if (has_ledger) return WithLedger({text}, *ledger);
    return is_config && path.filename() != kConfigFile ? config.status() : ledger.status();
  }
  const auto holds = [&](const char* file) { return std::filesystem::exists(path / file); };
  if (!is_config && (holds(kWeightsFile) || holds(kShardIndexFile)))
    RETURN_IF_ERROR(ledger.status());
  if (config->unimplemented)
    std::cerr << Wrapped(Printable("Only its sizes count: " + *config->unimplemented));
  KnownModel model{text, config->architecture};
  if (!has_ledger) return model;
  model = WithLedger(std::move(model), *ledger);
  if (!IsGguf(path)) model.precision = KnownModel().precision;  // As in a sweep.
  return model;
}

bool ExistsOnDisk(const std::string& text) {
  std::error_code ignored;
  return std::filesystem::exists(ExpandHome(text), ignored);
}

bool MayBeOnHub(const std::string& text) {
  return AsHubFile(text) ||
         (IsHubId(text) && text.find('/') != std::string::npos && !IsGgufName(text));
}

}  // namespace

absl::StatusOr<Inventory> InventoryOfCheckpoint(const std::string& location) {
  return Capture([&]() -> absl::StatusOr<Inventory> {
    return !ExistsOnDisk(location) && MayBeOnHub(location) ? InventoryOnHub(location)
                                                           : ReadInventory(ExpandHome(location));
  });
}

absl::StatusOr<Ledger> LedgerOfCheckpoint(const std::string& location) {
  ASSIGN_OR_RETURN(const Inventory inventory, InventoryOfCheckpoint(location));
  return Capture([&]() -> absl::StatusOr<Ledger> { return LedgerOf(inventory); });
}

absl::StatusOr<KnownModel> LookUpModel(const std::string& text, const Endpoint& endpoint) {
  if (const NamedModel* named = FindNamedModel(text))
    return KnownModel{std::string(named->name), named->shape};
  if (text.starts_with('{')) {
    try {
      const YamlNode shape = ParseYaml(text);
      return KnownModel{text,
                        FromProto(ReadModels(Value(shape, "--model"), {kRandom}).front().shape())};
    } catch (const LineError& error) {
      return absl::InvalidArgumentError(absl::StrCat("--model:", error.what()));
    }
  }
  if (ExistsOnDisk(text)) return ModelOnDisk(text);
  if (const PublishedShape* shape = FindPublishedShape(text)) {
    KnownModel model{.name = std::string(shape->name),
                     .ledger = shape->ledger,
                     .precision = std::string(shape->precision)};
    model.ledger->basis = CostBasis::kEstimate;
    return model;
  }
  const bool has_results = !endpoint.server.empty() || ExistsOnDisk(endpoint.database);
  const bool is_path = IsGgufName(text) || text.find('/') != std::string::npos;
  if (has_results || !is_path) {
    ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint, Connection::Use::kSnapshot));
    absl::StatusOr<KnownModel> found =
        StoredModel(text, connection->Results(), connection->Provenance());
    if (found.ok() || !is_path) return found;
  }
  if (!MayBeOnHub(text))
    return absl::InvalidArgumentError("there is no file or folder " + text + "; check the path");
  ASSIGN_OR_RETURN(Ledger ledger, LedgerOfCheckpoint(text));
  return WithLedger({text}, std::move(ledger));
}

}  // namespace ridgeline
