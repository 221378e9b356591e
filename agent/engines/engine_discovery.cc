#include "agent/engines/engine_discovery.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <ranges>

#include "agent/devices/runner_checks.h"
#include "agent/engines/running_server.h"
#include "common/rpc/engine_offers.h"
#include "common/system/paths.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "engines/kinds/kinds.h"
#include "measure/keys.h"
#include "model/ledger.h"

namespace ridgeline {
namespace {

using Backends = absl::StatusOr<std::vector<Backend>>;

bool HasName(const LocalDevice& local, const std::string& name) {
  return !name.empty() && (absl::EqualsIgnoreCase(name, local.offered_name) ||
                           absl::EqualsIgnoreCase(name, local.device.name()));
}

bool HasIdentity(const LocalDevice& local, const EngineDevice& offered) {
  return local.gpu && IsSameCard(*local.gpu, offered);
}

// Finds one engine's way to each device.
class EngineSurvey {
 public:
  EngineSurvey(const EngineDeclaration& engine, const DiscoveryOptions& options,
               std::vector<LocalDevice>& devices)
      : engine_(std::make_shared<EngineDeclaration>(engine)),
        options_(options),
        devices_(devices) {}

  void Run() {
    if (engine_->traits.is_hosted) AddDevicesThatOnlyItSees();
    for (LocalDevice& local : devices_) {
      const bool is_remote = local.device.backend() == kRemoteBackend;
      if (engine_->is_remote() ? is_remote && local.key == engine_->name : !is_remote) Offer(local);
    }
  }

 private:
  bool Allows(const std::string& backend) const {
    return engine_->devices.empty() || std::ranges::count(engine_->devices, backend) > 0;
  }

  // Only CUDA lets a process be held to one card by a name that means the same in every program.
  bool IsHeldTo(const LocalDevice& local) const {
    return local.device.backend() == "cuda" && local.gpu && !local.gpu->uuid.empty() &&
           !engine_->spans_gpus() && !engine_->is_running();
  }

  // Gives the command for any settings.
  auto CommandsFor(const std::filesystem::path& program, const LocalDevice* local) const {
    const std::string card = local != nullptr && IsHeldTo(*local) ? local->gpu->uuid : "";
    return [program, card, engine = engine_](const KeyValues& settings) -> RunnerCommand {
      EngineDeclaration held = engine->With(settings);
      const std::vector<std::string> secrets = held.Secrets();
      if (!card.empty()) held.env["CUDA_VISIBLE_DEVICES"] = card;
      if (!held.traits.is_hosted) return {program, held.env, {}, secrets};
      return {.program = program,
              .environment = {{kDeclarationVariable, EncodeForHost(held)}},
              .secrets = secrets,
              .hosts_engine = true};
    };
  }

  std::vector<std::filesystem::path> ProgramsFor(const LocalDevice& local) const {
    if (engine_->traits.is_hosted) return {HostProgram()};
    if (engine_->path.empty())
      return local.device.unusable().empty() ? std::vector{local.runner.program}
                                             : std::vector<std::filesystem::path>();
    const std::filesystem::path folder = engine_->folder / ExpandHome(engine_->path);
    return FindPrograms({folder, folder / "cuda", folder / "rocm"});
  }

  static std::filesystem::path HostProgram() { return ProgramDirectory() / "engine-host"; }

  const Backends& Describe(const RunnerCommand& command) {
    const auto [entry, is_new] =
        described_.try_emplace(std::pair(command.program, command.environment));
    if (is_new) entry->second = DescribeRunner(command, options_.check_timeout);
    return entry->second;
  }

  void AddDevicesThatOnlyItSees() {
    const Backends& backends = Describe(CommandsFor(HostProgram(), nullptr)({}));
    if (engine_->is_remote())
      return Add(kRemoteBackend, {.key = engine_->name, .name = engine_->device_name});
    for (const Backend& backend : backends.value_or(std::vector<Backend>())) {
      // For these, the agent's own list is whole, and leaves out what its owner hides.
      if (!Allows(backend.name) || backend.name == "cpu" || backend.name == "cuda" ||
          backend.name == "rocm" || backend.name == "vulkan" || !IsPlainName(backend.name))
        continue;
      for (const EngineDevice& offered : backend.devices) Add(backend.name, offered);
    }
  }

  void Add(const std::string& backend, const EngineDevice& offered) {
    LocalDevice added{.key = offered.key, .offered_name = offered.name};
    v1::Device& device = added.device;
    device.set_name(ValidUtf8(offered.name));
    device.set_hardware_id(absl::StrCat(options_.agent, "/", backend, "-", ValidUtf8(offered.key)));
    const auto same = std::ranges::find_if(
        devices_, [&](const LocalDevice& local) { return HasIdentity(local, offered); });
    if (same != devices_.end()) {
      added.gpu = same->gpu;
      added.prober = same->prober;
      device.set_name(same->device.name());
      device.set_kind(same->device.kind());
      device.set_vendor(same->device.vendor());
      device.set_hardware_id(same->device.hardware_id());
    }
    device.set_backend(backend);
    device.set_device_id(device.hardware_id() + ":" + backend);
    device.set_unusable("only other engines reach it");
    const auto id_of = [](const LocalDevice& local) { return local.device.device_id(); };
    if (std::ranges::count(devices_, device.device_id(), id_of) == 0)
      devices_.push_back(std::move(added));
  }

  std::vector<const LocalDevice*> PeersOf(const LocalDevice& local) const {
    std::vector<const LocalDevice*> peers;
    for (const LocalDevice& other : devices_) {
      if (other.device.backend() == local.device.backend() && other.device.kind() != "software")
        peers.push_back(&other);
    }
    return peers;
  }

  // Never a guess: a row on the wrong card would look right.
  absl::StatusOr<EngineDevice> Match(const LocalDevice& local, const Backend& backend) const {
    const std::vector<EngineDevice>& offers = backend.devices;
    std::vector<EngineDevice> named;
    for (const EngineDevice& offered : offers) {
      const bool by_key = !local.key.empty() && offered.key == local.key && !local.gpu;
      if (HasIdentity(local, offered) || by_key) return offered;
      if (HasName(local, offered.name)) named.push_back(offered);
    }
    const std::vector<const LocalDevice*> peers = PeersOf(local);
    const bool is_only = peers == std::vector{&local};
    if (engine_->spans_gpus() && local.gpu && !offers.empty()) return AllOf(offers);
    if (named.size() == 1 && std::ranges::count_if(peers, [&](const auto* peer) {
                               return HasName(*peer, named[0].name);
                             }) <= 1)
      return named.front();
    const bool may_be_software =
        backend.name == "vulkan" && !offers.empty() && !offers[0].name.empty();
    if (offers.size() == 1 &&
        (IsHeldTo(local) || (is_only && (!may_be_software || local.offered_name.empty()))) &&
        !offers[0].name.starts_with("llvmpipe"))
      return offers.front();
    if (!backend.problem.empty()) return absl::NotFoundError(backend.problem);
    return absl::NotFoundError(named.empty() && (offers.empty() || !offers[0].name.empty())
                                   ? "it does not list this device"
                                   : "its list does not tell this card from the others");
  }

  static EngineDevice AllOf(const std::vector<EngineDevice>& offers) {
    EngineDevice all = offers.front();
    all.key = absl::StrJoin(offers, ",",
                            [](std::string* text, const EngineDevice& one) { *text += one.key; });
    return all;
  }

  // The CPU and, if it spans GPUs, a card of the same name for each further one that it lists.
  // Nothing if one of them cannot be told.
  std::vector<LocalDevice> PlacesBeside(const LocalDevice& local, const Backend& backend) const {
    std::vector<LocalDevice> places;
    const auto add = [&](const LocalDevice& place, const std::string& key) {
      places.push_back(
          {.device = place.device, .key = key, .gpu = place.gpu, .prober = place.prober});
    };
    add(devices_.front(), kHostPlace);
    if (!engine_->spans_gpus() || !local.gpu) return places;
    if (!HasName(local, backend.devices.front().name)) return {};
    std::vector<const LocalDevice*> peers = PeersOf(local);
    std::erase(peers, &local);
    for (const EngineDevice& offered : backend.devices | std::views::drop(1)) {
      const auto peer =
          std::ranges::find_if(peers, [&](const auto* one) { return HasName(*one, offered.name); });
      if (peer == peers.end()) return {};
      add(**peer, offered.key);
      peers.erase(peer);
    }
    return places;
  }

  absl::Status Connect(const LocalDevice& local, LocalDevice& through, v1::Engine& offer) {
    const std::string& name = local.device.backend();
    if (!Allows(name)) return absl::NotFoundError("its `devices` leave out " + name);
    if (engine_->spans_gpus() && local.gpu) {
      const std::vector<const LocalDevice*> peers = PeersOf(local);
      if (peers.front() != &local)
        return absl::NotFoundError("it spans all GPUs, and its rows go to " +
                                   peers.front()->device.device_id());
      for (const LocalDevice* peer : peers) {
        if (peer != &local && peer->gpu) through.further_gpus.push_back(*peer->gpu);
      }
    }
    absl::Status problem = absl::NotFoundError(absl::StrCat(
        "it has no ", name, " back end",
        !engine_->traits.is_hosted && !engine_->path.empty() ? " in " + engine_->path : ""));
    for (const std::filesystem::path& program : ProgramsFor(local)) {
      through.runner_with = CommandsFor(program, &local);
      through.runner = through.runner_with({});
      const Backends& backends = Describe(through.runner);
      if (!backends.ok()) {
        problem = backends.status();
        continue;
      }
      const auto backend = std::ranges::find(*backends, name, &Backend::name);
      if (backend == backends->end()) {
        if (local.gpu && engine_->devices.empty()) offer.set_lacks("a back end for this card");
        continue;
      }
      offer.clear_lacks();
      ASSIGN_OR_RETURN(const EngineDevice offered,
                       engine_->is_remote() ? backend->devices.at(0) : Match(local, *backend));
      through.key = offered.key;
      if (offered.facts.contains(kLacksFact))
        offer.set_lacks(ValidUtf8(offered.facts.at(kLacksFact).substr(0, 100)));
      if (local.gpu) offer.set_lacks("");
      if (name != "cpu") offer.set_device_key(ValidUtf8(offered.key));
      if (IsHeldTo(local)) offer.set_visible_card(local.gpu->uuid);
      if (engine_->traits.takes_gguf && name != "cpu")
        through.further_places = PlacesBeside(local, *backend);
      through.device.set_engine_version(ValidUtf8(backend->engine_version));
      for (const Precision precision : offered.precisions)
        through.device.add_precisions(Name(precision));
      through.device.mutable_facts()->clear();
      if (!engine_->traits.is_hosted)
        through.device.mutable_facts()->insert(offered.facts.begin(), offered.facts.end());
      return absl::OkStatus();
    }
    return problem;
  }

  void Offer(LocalDevice& local) {
    LocalDevice through{.device = local.device, .gpu = local.gpu, .engine = engine_};
    v1::Device& device = through.device;
    device.clear_engines();
    device.clear_engine_version();
    device.clear_precisions();
    v1::Engine offer;
    device.set_unusable(ValidUtf8(Connect(local, through, offer).message().substr(0, 1000)));
    offer.set_name(engine_->name);
    offer.set_kind(engine_->kind);
    offer.set_holds_models(KindOf(*engine_).look_up != nullptr);
    if (!device.engine_version().empty()) offer.set_version(device.engine_version());
    *offer.mutable_precisions() = device.precisions();
    offer.set_unusable(device.unusable());
    offer.set_fixes_threads(!engine_->traits.takes_threads);
    for (const EngineSetting& setting : engine_->settings) {
      if (setting.needs_gpu && device.backend() == "cpu") continue;
      v1::EngineSetting& listed = *offer.add_settings();
      listed.set_name(setting.name);
      listed.mutable_values()->Assign(setting.values.begin(), setting.values.end());
      listed.set_flag(setting.flag);
    }
    *local.device.add_engines() = std::move(offer);
    local.engines.push_back(std::move(through));
  }

  std::shared_ptr<const EngineDeclaration> engine_;
  const DiscoveryOptions& options_;
  std::vector<LocalDevice>& devices_;
  std::map<std::pair<std::filesystem::path, std::map<std::string, std::string>>, Backends>
      described_;
};

// An engine needs only one back end for a card.
void ForgiveSpareBackends(std::vector<LocalDevice>& devices) {
  for (LocalDevice& local : devices) {
    for (v1::Engine& offer : *local.device.mutable_engines()) {
      const auto reaches_it = [&](const LocalDevice& other) {
        return other.device.hardware_id() == local.device.hardware_id() &&
               WhyNotOn(other.device, offer.name()).empty();
      };
      if (!offer.unusable().empty() && std::ranges::any_of(devices, reaches_it))
        offer.clear_lacks();
    }
  }
}

}  // namespace

void AddEngines(const DiscoveryOptions& options, std::vector<LocalDevice>& devices) {
  for (EngineDeclaration engine : options.engines) {
    engine.is_here = engine.is_running() && FindRunningServer(engine).is_here;
    EngineSurvey(engine, options, devices).Run();
  }
  ForgiveSpareBackends(devices);
}

absl::StatusOr<const LocalDevice*> ThroughEngine(const LocalDevice& local,
                                                 const std::string& name) {
  if (name.empty() && local.engines.empty()) return &local;
  const std::string engine = name.empty() ? kOwnEngine : name;
  if (const std::string reason = WhyNotOn(local.device, engine); !reason.empty()) {
    return absl::UnimplementedError(
        absl::StrCat(engine, " does not run on ", local.device.device_id(), ": ", reason));
  }
  if (name.empty()) return &local;
  return &*std::ranges::find(local.engines, name,
                             [](const LocalDevice& through) { return through.engine->name; });
}

}  // namespace ridgeline
