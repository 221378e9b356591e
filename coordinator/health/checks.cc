#include "coordinator/health/checks.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/devices/datasheets.h"
#include "common/text/text.h"

namespace ridgeline::health {
namespace {

using absl::StrCat;

// Midway between a sound device and one that is a quarter slower, less some room for noise.
constexpr double kLeastShareOfUsual = 0.85;

struct Outcome {
  const char* state;
  std::string measured;
  std::string expected;
  std::string basis;
  std::string remedy;  // Shown unless it is ok.
};

Outcome Unknown(std::string why, std::string remedy = "") {
  return {.state = kUnknown, .basis = std::move(why), .remedy = std::move(remedy)};
}

const char* WarnIf(bool is_wrong) { return is_wrong ? kWarn : kOk; }

std::string FactOf(const auto& holder, const char* name) {
  const auto found = holder.facts().find(name);
  return found != holder.facts().end() ? found->second : "";
}

// A rate that a device should reach a share of.
struct Yardstick {
  double rate;
  double least_share;
  std::string basis;
  std::string remedy;
};

const Datasheet* DatasheetOfCard(const Subject& subject) {
  const Datasheet* const sheet = FindDatasheet(subject.device.name());
  const bool is_whole = FactOf(subject.device, "mig_parent").empty();
  return sheet != nullptr && sheet->is_discrete && is_whole ? sheet : nullptr;
}

// By the yardstick that it falls furthest below.
Outcome JudgeRate(const Subject& subject, double rate, double storage::Speeds::* speed,
                  const char* unit, std::vector<Yardstick> sticks, const Outcome& with_none) {
  if (!(rate > 0)) return Unknown("no probe can run on this device", subject.device.unusable());
  // The host's other guests have their part in that bandwidth.
  const bool is_shared =
      subject.reading.is_virtual() && speed == &storage::Speeds::bytes_per_second;
  const double least_share = is_shared ? 0.7 : kLeastShareOfUsual;
  const std::string look = "see its other checks, and run `coordinator health --soak` for heat";
  if (subject.peers.count > 0)
    sticks.push_back({subject.peers.speeds.*speed, least_share,
                      Counted(subject.peers.count, "like device"), look});
  if (subject.past.count > 0)
    sticks.push_back({subject.past.speeds.*speed, least_share,
                      "its own " + Counted(subject.past.count, "earlier reading"), look});
  const auto text = [&](double value) { return StrCat(ThreeDigits(value / 1e9), " ", unit); };
  Outcome outcome = with_none;
  if (!sticks.empty()) {
    const Yardstick& strictest = *std::ranges::max_element(
        sticks, {}, [](const Yardstick& stick) { return stick.rate * stick.least_share; });
    outcome = {WarnIf(rate < strictest.rate * strictest.least_share), "", text(strictest.rate),
               strictest.basis, strictest.remedy};
  }
  outcome.measured = text(rate) + (is_shared ? " on one thread" : "");
  const std::string& load = subject.reading.other_load();
  const bool has_fair_yardstick = subject.peers.count + subject.past.count > 0;
  if (load.empty() || (has_fair_yardstick && outcome.state == std::string_view(kOk)))
    return outcome;
  return {kWarn, outcome.measured, outcome.expected,
          StrCat(sticks.empty() ? "" : outcome.basis + "; ", "measured beside ", load),
          "stop that load or move it to other cores, and check again"};
}

const Outcome kFirstReading =
    Unknown("it has no like device or earlier reading yet", "check again later");

Outcome Bandwidth(const Subject& subject) {
  const v1::HealthReading& reading = subject.reading;
  std::vector<Yardstick> sticks;
  if (const Datasheet* sheet = DatasheetOfCard(subject);
      sheet != nullptr && sheet->bytes_per_second)
    sticks.push_back({*sheet->bytes_per_second, 0.5, "its datasheet",
                      "see its memory clock under load, and its other checks"});
  // A part of a CPU need not be able to use all of its memory's bandwidth.
  const bool has_memory_to_itself = subject.device.kind() == "cpu" && !reading.is_virtual() &&
                                    reading.is_whole() && !reading.has_cpu_quota();
  if (has_memory_to_itself && reading.has_memory()) {
    const v1::MemoryModules& memory = reading.memory();
    const std::string basis = StrCat(Counted(memory.channels_in_use(), "memory channel"), " at ",
                                     memory.megatransfers(), " MT/s");
    sticks.push_back({memory.bytes_per_second(), 0.25, basis,
                      "see the memory's speed and interleaving in the firmware's settings"});
    if (memory.channels_in_use() == 1 && memory.slots() > 1)
      sticks.push_back({2 * memory.bytes_per_second(), 0.6,
                        basis + ", where the board has two or more",
                        "put a module in another channel, as the board's manual shows"});
  }
  return JudgeRate(
      subject, reading.bytes_per_second(), &storage::Speeds::bytes_per_second, "GB/s", sticks,
      has_memory_to_itself
          ? Unknown(kFirstReading.basis + ", and only root may read the memory's channels",
                    "check again later, or as root")
          : kFirstReading);
}

Outcome Compute(const Subject& subject) {
  std::vector<Yardstick> sticks;
  // A datasheet counts two operations at once where few kernels can issue them.
  if (const Datasheet* sheet = DatasheetOfCard(subject); sheet != nullptr && sheet->fp32_flops)
    sticks.push_back({*sheet->fp32_flops, 0.2, "its datasheet",
                      "see its clock under load, and its other checks"});
  return JudgeRate(subject, subject.reading.flops_per_second(), &storage::Speeds::flops_per_second,
                   "GFLOP/s", sticks, kFirstReading);
}

Outcome Sustained(const Subject& subject) {
  if (!subject.reading.has_sustained_share())
    return Unknown("it was not kept under load", "add --soak");
  const double share = subject.reading.sustained_share();
  return {WarnIf(share < kLeastShareOfUsual), Percent(share), "100%", "its own first seconds",
          "heat or a power limit slows it; clean its fans, and give it air"};
}

Outcome CpuSettings(const Subject& subject) {
  const v1::HealthReading& reading = subject.reading;
  const auto fact = [&](const char* name) { return FactOf(subject.host, name); };
  std::vector<std::string> found;
  std::vector<std::string> remedies;
  const auto note = [&](bool is_wrong, const std::string& what, const char* remedy) {
    if (!is_wrong) return;
    found.push_back(what);
    remedies.emplace_back(remedy);
  };
  double cpus = 0;
  if (absl::SimpleAtod(FactOf(subject.device, "allowed_cpus"), &cpus))
    note(reading.has_cpu_quota() && reading.cpu_quota() < cpus,
         StrCat("a quota of ", reading.cpu_quota(), " cores on ", cpus, " CPUs"),
         "lift the cgroup's CPU quota, or give the agent whole cores by a cpuset");
  // Under a driver that has a preference, "powersave" is the usual governor, and reaches full
  // speed.
  note(fact("governor") == "powersave" && fact("energy_preference").empty(),
       "the governor powersave", "run `sudo cpupower frequency-set -g performance`");
  note(fact("energy_preference") == "power", "the energy preference power",
       "run `powerprofilesctl set performance`");
  const std::string profile = fact("power_profile");
  note(profile == "low-power" || profile == "quiet" || profile == "cool",
       "the power profile " + profile,
       "write `performance` to platform_profile, or choose it in the desktop's settings");
  note(fact("power_source") == "battery", "power from its battery", "plug it in");
  note(reading.numa_nodes() > 1 && reading.numa_nodes_with_memory() == 1,
       StrCat("memory on one of ", reading.numa_nodes(), " NUMA nodes"),
       "give each socket memory, and let the agent's cpuset use it");
  if (!found.empty())
    return {kWarn, absl::StrJoin(found, ", "), "", "the kernel's settings",
            absl::StrJoin(remedies, "; ")};
  if (fact("governor").empty())
    return {kUnknown, "no quota", "", "the kernel shows no governor, as in a virtual machine"};
  return {kOk, "the governor " + fact("governor") + ", and no quota", "", "the kernel's settings"};
}

Outcome GpuLink(const Subject& subject) {
  const v1::PcieLink& link = subject.reading.link();
  if (std::min({link.width(), link.most_width(), link.generation(), link.most_generation()}) <= 0)
    return Unknown("its driver does not tell its link under load");
  return {WarnIf(link.width() < link.most_width() || link.generation() < link.most_generation()),
          StrCat("PCIe ", link.generation(), " ×", link.width()),
          StrCat("PCIe ", link.most_generation(), " ×", link.most_width()), "what the card can do",
          "seat it in a slot with all its lanes, with no riser, and see the firmware's PCIe speed"};
}

Outcome GpuLimits(const Subject& subject) {
  const v1::HealthReading& reading = subject.reading;
  const bool has_limits = reading.has_power_limit_w() && reading.has_default_power_limit_w();
  const bool is_lowered =
      has_limits && reading.power_limit_w() < 0.97 * reading.default_power_limit_w();
  if (reading.has_gtt_share() && !is_lowered)
    return {WarnIf(reading.gtt_share() < 0.4),
            "a GTT of " + Percent(reading.gtt_share()) + " of the memory", "50%",
            "the kernel's default",
            "remove amdgpu.gttsize from the kernel's command line, or raise ttm.pages_limit"};
  if (!has_limits) return Unknown("its driver does not tell its power limit");
  const double watts = reading.default_power_limit_w();
  return {
      WarnIf(is_lowered), StrCat("a limit of ", reading.power_limit_w(), " W"), StrCat(watts, " W"),
      "the card's default",
      subject.device.vendor() == "nvidia"
          ? StrCat("run `sudo nvidia-smi -i ", subject.device.hardware_id(), " -pl ", watts, "`")
          : "write power1_cap_default to power1_cap, in the card's hwmon folder"};
}

Outcome EngineBuild(const Subject& subject) {
  std::vector<std::string> lacking;
  std::vector<std::string> whole;
  for (const v1::Engine& engine : subject.device.engines()) {
    if (!engine.has_lacks()) continue;
    if (engine.lacks().empty()) whole.push_back(engine.name());
    if (!engine.lacks().empty()) lacking.push_back(engine.name() + " lacks " + engine.lacks());
  }
  if (lacking.empty() && whole.empty()) return Unknown("no engine here tells how it was built");
  return {WarnIf(!lacking.empty()),
          lacking.empty() ? absl::StrJoin(whole, ", ") + " can use it all"
                          : absl::StrJoin(lacking, "; "),
          "", "the engine's own word",
          subject.device.kind() == "cpu"
              ? "build it on this machine, as with `cmake -DGGML_NATIVE=ON`, or install its "
                "makers' build"
              : "install a build of it for this card, with CUDA, ROCm or Vulkan"};
}

Outcome LikeVersions(const Subject& subject) {
  std::vector<std::string> own;
  std::vector<std::string> usual;
  bool has_peer = false;
  for (const auto& [name, version] : SoftwareOf(subject.device)) {
    const std::map<std::string, int64_t>& counts = subject.versions.at(name);
    has_peer = has_peer || counts.size() > 1 || counts.at(version) > 1;
    const auto rival = std::ranges::max_element(
        counts, {}, [&](const auto& entry) { return entry.first == version ? 0 : entry.second; });
    if (rival->first == version || rival->second < counts.at(version)) continue;
    own.push_back(StrCat(name, ": ", version));
    usual.push_back(StrCat(name, ": ", rival->first));
  }
  if (!has_peer) return Unknown("it has no like device");
  return {WarnIf(!own.empty()), own.empty() ? "the usual ones" : absl::StrJoin(own, "; "),
          absl::StrJoin(usual, "; "), "like devices", "install the same versions on all of them"};
}

struct Check {
  const char* name;
  Outcome (*judge)(const Subject&);
  std::string_view kind_ends_in;  // Of the devices that it applies to.
};

constexpr Check kChecks[] = {
    {kBandwidthCheck, Bandwidth},          {kComputeCheck, Compute},
    {kSustainedCheck, Sustained},          {"cpu-settings", CpuSettings, "cpu"},
    {"gpu-link", GpuLink, "discrete-gpu"}, {"gpu-limits", GpuLimits, "gpu"},
    {kEngineBuildCheck, EngineBuild},      {kVersionsCheck, LikeVersions}};

std::vector<v1::HealthCheck> ForEachCheck(const v1::Device& device, const auto& outcome_of) {
  std::vector<v1::HealthCheck> checks;
  for (const Check& check : kChecks) {
    if (!device.kind().ends_with(check.kind_ends_in)) continue;
    const Outcome outcome = outcome_of(check);
    v1::HealthCheck& made = checks.emplace_back();
    made.set_check(check.name);
    made.set_state(outcome.state);
    made.set_measured(outcome.measured);
    made.set_expected(outcome.expected);
    made.set_basis(outcome.basis);
    if (made.state() != kOk) made.set_remedy(outcome.remedy);
  }
  return checks;
}

}  // namespace

std::map<std::string, std::string> SoftwareOf(const v1::Device& device) {
  std::map<std::string, std::string> software;
  if (device.has_driver()) software["the driver"] = device.driver();
  if (device.has_engine_version()) software["the built-in engine"] = device.engine_version();
  for (const v1::Engine& engine : device.engines()) {
    if (engine.has_version()) software[engine.name()] = engine.version();
  }
  return software;
}

std::vector<v1::HealthCheck> ChecksOf(const Subject& subject) {
  return ForEachCheck(subject.device, [&](const Check& check) { return check.judge(subject); });
}

std::vector<v1::HealthCheck> UnknownChecks(const v1::Device& device, const std::string& reason,
                                           const std::string& remedy) {
  return ForEachCheck(device, [&](const Check&) { return Unknown(reason, remedy); });
}

}  // namespace ridgeline::health
