#include "coordinator/tasks/tune_knobs.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/rpc/engine_offers.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/commands/model_lookup.h"
#include "coordinator/sweep/sweep_file.h"
#include "coordinator/tuning/splits.h"
#include "model/formats/gguf_names.h"

namespace ridgeline {
namespace {

constexpr int64_t kUsualUbatch = 512;

// Any that holds a whole timed pass does the same work as any other.
bool RepeatsTheDefault(int64_t ubatch, const TuneOptions& options) {
  const int64_t rows = options.batch_size *
                       (TraitsOfPhase(options.phase).times_steps ? 1 : PositionsOfTrials(options));
  return ubatch != kUsualUbatch && std::min(ubatch, kUsualUbatch) >= rows;
}

bool HasBuiltIn(const v1::Engine& offer, const char* name) {
  const auto found = std::ranges::find(offer.settings(), name, &v1::EngineSetting::name);
  return found != offer.settings().end() && !found->flag().empty();
}

// What the ledger allows on a device.
class Fit {
 public:
  Fit(const TuneJob& job, Inventory inventory) : inventory_(std::move(inventory)) {
    const bool is_gpu = job.device.backend() != "cpu";
    const double given = job.options.gpu_memory_gbytes.value_or(0) * 1e9;
    allowed_ = is_gpu && given > 0 ? given : static_cast<double>(job.device.memory_bytes());
    cache_ = {job.context(), std::ranges::count(job.options.kv_types, "fp32") > 0 ? 4.0 : 2.0,
              job.options.batch_size};
    if (HasBuiltIn(job.offer, "gpu_layers")) {
      splits_ = SplitsThatFit(inventory_, cache_, kUsableShare * allowed_);
      if (!HasBuiltIn(job.offer, "cpu_experts"))
        std::erase_if(splits_, [](const Split& split) { return split.cpu_experts > 0; });
    } else if (const bool owner_placed_layers = job.offer.kind() == "llama.cpp" && is_gpu;
               owner_placed_layers || GpuBytesOf(inventory_, {}, cache_) <= allowed_) {
      splits_ = {Split()};
    }
  }

  absl::StatusOr<std::vector<Knob::Value>> Splits() const {
    if (splits_.empty())
      return absl::FailedPreconditionError(
          absl::StrCat("with ", Counted(cache_.sequences, "context"), " of ", cache_.positions,
                       " tokens the model needs ", HumanBytes(GpuBytesOf(inventory_, {}, cache_)),
                       ", and no way of placing it fits in ", HumanBytes(allowed_),
                       "; lower --context, or choose a smaller model"));
    std::vector<Knob::Value> values;
    for (const Split& split : splits_) {
      KeyValues& settings = values.emplace_back().settings;
      if (split.gpu_layers) settings["gpu_layers"] = absl::StrCat(*split.gpu_layers);
      if (split.cpu_experts > 0) settings["cpu_experts"] = absl::StrCat(split.cpu_experts);
    }
    return values;
  }

  // With the first split.
  int64_t MostSequences() const {
    CacheSize cache = cache_;
    do ++cache.sequences;
    while (cache.sequences <= kMostTunedUsers &&
           GpuBytesOf(inventory_, splits_.front(), cache) <= kUsableShare * allowed_);
    return cache.sequences - 1;
  }

  // The rest of the memory is left for the default's buffers, and a larger one needs more.
  bool HasRoomFor(int64_t ubatch) const {
    const double more =
        4.0 * (ubatch - kUsualUbatch) * (inventory_.model.vocab + 16 * inventory_.model.width);
    return more <= 0 || std::ranges::all_of(splits_, [&](const Split& split) {
             return GpuBytesOf(inventory_, split, cache_) + more <= kUsableShare * allowed_;
           });
  }

 private:
  static constexpr double kUsableShare = 0.9;

  Inventory inventory_;
  CacheSize cache_;
  double allowed_;
  std::vector<Split> splits_;
};

Knob ThreadsKnob(const v1::Device& device) {
  const int physical = PhysicalCoresOf(device);
  Knob knob{col::kThreads};
  for (const int count :
       {physical, device.usable_cores(), physical / 2, physical * 3 / 4, physical / 4}) {
    const bool is_new = std::ranges::count(knob.values, count, &Knob::Value::threads) == 0;
    if (count > 0 && is_new) knob.values.push_back({.threads = count});
  }
  return knob;
}

std::string TextOf(const Knob::Value& value) {
  KeyValues pairs = value.settings;
  if (value.threads > 0) pairs[col::kThreads] = absl::StrCat(value.threads);
  if (!value.kv_type.empty()) pairs[col::kKvType] = value.kv_type;
  return Printable(PairsText(pairs));
}

}  // namespace

absl::StatusOr<Knobs> Knobs::For(TuneJob& job) {
  Knobs knobs;
  std::optional<Fit> fit;
  // Any other model is converted first, and so its header does not tell its size.
  const absl::StatusOr<Inventory> inventory =
      IsGgufName(job.model.name) && job.options.target.precisions.empty()
          ? InventoryOfCheckpoint(job.model.name)
          : absl::InvalidArgumentError("only a GGUF file, in its own precision, tells what fits");
  if (job.options.gpu_memory_gbytes)
    RETURN_IF_ERROR(WithContext(inventory.status(), "--gpu-memory-gb"));
  if (inventory.ok() && (job.device.memory_bytes() > 0 || job.options.gpu_memory_gbytes)) {
    ASSIGN_OR_RETURN(knobs.splits(), fit.emplace(job, *inventory).Splits());
    knobs.most_users_ = fit->MostSequences();
  } else if (job.options.context) {
    job.caveats.push_back(absl::StrCat(
        "Whether --context fits is unknown: ",
        inventory.ok() ? "so is the device's memory" : Printable(inventory.status().message()),
        "."));
  }
  for (const v1::EngineSetting& setting : job.offer.settings()) {
    Knob knob{setting.name()};
    for (const std::string& value : setting.values()) {
      const bool is_ubatch = setting.name() == "ubatch" && !setting.flag().empty();
      if (is_ubatch && RepeatsTheDefault(std::stoll(value), job.options)) continue;
      if (!is_ubatch || !fit || fit->HasRoomFor(std::stoll(value)))
        knob.values.push_back({{{setting.name(), value}}});
    }
    if (!knob.values.empty()) knobs.knobs_.push_back(std::move(knob));
  }
  if (job.device.kind() == "cpu" && !job.offer.fixes_threads())
    knobs.knobs_.push_back(ThreadsKnob(job.device));
  return knobs;
}

void Knobs::TakeDefaultsFrom(const ResultRow& row, const std::vector<std::string>& kv_types) {
  const bool is_its_own = !SettingsIn(row.Text(col::kSettings)).contains(col::kFlashAttn);
  for (Knob& knob : knobs_) {
    if (col::kFlashAttn == knob.name && is_its_own && row.Number(col::kFlashAttn) == 0)
      std::ranges::reverse(knob.values);
  }
  if (kv_types.empty()) return;
  Knob& knob = knobs_.emplace_back(col::kKvType);
  for (const std::string& type : Union({row.Text(col::kKvType)}, kv_types))
    knob.values.push_back({.kv_type = type});
}

absl::StatusOr<std::vector<Choice>> Knobs::Choices() const {
  std::vector<Choice> choices = {{}};
  for (const Knob& knob : knobs_) {
    if (choices.size() * knob.values.size() > kMaxCases)
      return absl::InvalidArgumentError(
          absl::StrCat("the engine's settings multiply to more than the limit of ", kMaxCases,
                       "; list fewer in the engines file"));
    for (const Choice& before : std::exchange(choices, {})) {
      for (size_t value = 0; value < knob.values.size(); ++value)
        choices.emplace_back(before).push_back(value);
    }
  }
  return choices;
}

Knob::Value Knobs::ValueOf(const Choice& choice) const {
  Knob::Value all;
  for (size_t knob = 0; knob < knobs_.size(); ++knob) {
    const Knob::Value& value = knobs_[knob].values[choice[knob]];
    all.settings.insert(value.settings.begin(), value.settings.end());
    all.threads += value.threads;
    all.kv_type += value.kv_type;
  }
  return all;
}

std::string Knobs::ChangesText(const Choice& choice) const {
  std::vector<std::string> changes;
  for (size_t knob = 0; knob < knobs_.size(); ++knob) {
    if (choice[knob] > 0) changes.push_back(TextOf(knobs_[knob].values[choice[knob]]));
  }
  return changes.empty() ? "the default" : absl::StrJoin(changes, " ");
}

std::string PartOf(const Knob::Value& value) {
  std::vector<std::string> settings;
  for (const auto& [name, text] : value.settings)
    settings.push_back(JsonText(name) + ": " + JsonText(text));
  return absl::StrCat("{threads: ", value.threads > 0 ? absl::StrCat(value.threads) : "physical",
                      settings.empty() ? "" : ", settings: {" + absl::StrJoin(settings, ", ") + "}",
                      value.kv_type.empty() ? "" : ", kv_types: " + JsonText(value.kv_type), "}");
}

}  // namespace ridgeline
