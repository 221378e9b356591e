#include "engines/host/hosted_weights.h"

#include "common/system/disk_room.h"
#include "common/system/paths.h"
#include "engines/host/checkpoint_writer.h"
#include "engines/host/gguf_writer.h"
#include "measure/work_cost.h"
#include "model/error.h"
#include "model/formats/gguf_names.h"
#include "model/model_label.h"
#include "runner/sdk/cache_folder.h"
#include "runner/sdk/gate.h"
#include "runner/sdk/held_model.h"
#include "runner/sdk/process_meter.h"
#include "runner/sdk/quantizer.h"

namespace ridgeline {
namespace {

int64_t ValueOrThrow(const absl::StatusOr<int64_t>& bytes) {
  if (!bytes.ok()) throw Error(Fault::kInvalid, bytes.status().message());
  return *bytes;
}

// Puts what WriteGguf would write at `file`, whose name must stand for its content. It is a link
// into a cache of bounded size, and so stays whole if the cache drops it. Throws Error.
void ProvideGguf(const TensorSource& weights, Precision precision,
                 const std::filesystem::path& file) {
  const std::filesystem::path cache = CacheHome() / "ridgeline/gguf";
  const std::filesystem::path cached = cache / file.filename();
  const int64_t bound = ValueOrThrow(BytesOfSetting("RIDGELINE_CACHE_GB", 20));
  std::filesystem::create_directories(file.parent_path());
  std::error_code absent;
  std::filesystem::create_hard_link(cached, file, absent);
  if (absent) {
    const auto bytes = static_cast<int64_t>(MatrixBytes(weights.architecture(), precision));
    const int64_t held = TrimCache(cache, bound);
    TrimCache(cache, held + ValueOrThrow(RoomForModels(cache)) - bytes);
    if (const absl::Status room = CheckRoomFor(bytes, cache); !room.ok())
      throw Error(Fault::kInvalid, "cannot write a GGUF file: ", room.message());
    WriteGguf(weights, precision, file);
    if (static_cast<int64_t>(std::filesystem::file_size(file)) <= bound)
      std::filesystem::create_hard_link(file, cached, absent);
  }
  MarkAsUsed(file);
  TrimCache(cache, bound);
}

}  // namespace

HostedWeights::HostedWeights(const EngineDeclaration& engine, protocol::Load request,
                             const std::filesystem::path& place, NarratedTensors::Listener listener)
    : engine_(engine), load_(std::move(request)) {
  if (load_.model.shape.layers > 0) Open(std::move(listener));
  ChooseFile(place);
}

bool HostedWeights::HasOurBlocks() const {
  return has_our_weights_ && !load_.as_stored && RecipeOf(load_.setup.precision);
}

void HostedWeights::Open(NarratedTensors::Listener listener) {
  const bool random = source().folder.empty();
  std::unique_ptr<TensorSource> weights = OpenTensors(source());
  if (!random) tokenizer_ = OpenTokenizer(source().folder, source().shape.vocab);
  file_fits_ = load_.as_stored ? !random && IsGguf(source().folder)
                               : weights->precision() == Name(load_.setup.precision);
  has_our_weights_ = !engine_.is_running() && (file_fits_ || engine_.traits.takes_gguf);
  if (HasOurBlocks()) weights = InPrecision(std::move(weights), load_.setup.precision);
  weights_ =
      std::make_unique<NarratedTensors>(std::move(weights), ProcessMeter(), std::move(listener));
}

void HostedWeights::ChooseFile(const std::filesystem::path& place) {
  const bool is_gguf = !source().folder.empty() && IsGguf(source().folder);
  const std::string_view precision = Name(load_.setup.precision);
  if (engine_.is_running() || file_fits_ || (is_gguf && load_.as_stored)) return;
  if (is_gguf && !weights_ && ReadLabel(source().folder).precision == precision) return;
  if (!engine_.traits.takes_gguf) {
    if (source().folder.empty()) {
      load_.model.folder = place;
      awaits_file_ = true;
    }
    if (!is_gguf) return;
    throw Error(Fault::kUnsupported, "the file is not known to hold ", precision,
                ", and this engine takes it as it is; name no precision");
  }
  if (!weights_) {
    throw Error(Fault::kUnsupported, "Ridgeline cannot write this model as a GGUF file in ",
                precision,
                "; name a GGUF file of it that holds that, or such a file and no precision");
  }
  load_.model.folder = place / Concat(source().digest, "-", precision, ".gguf");
  load_.model.has_placeholder_tokens = true;
  awaits_file_ = true;
}

void HostedWeights::ProvideFile() {
  if (!awaits_file_) return;
  weights_->Begin("writing a file of");
  if (engine_.traits.takes_gguf) {
    ProvideGguf(*weights_, load_.setup.precision, source().folder);
  } else {
    WriteCheckpoint(*weights_, source().folder);
  }
  weights_->Begin("");
  awaits_file_ = false;
}

protocol::Loaded HostedWeights::Findings() const {
  return HasOurBlocks() ? FindBlocks(*weights_) : protocol::Loaded();
}

const RightLogits* HostedWeights::Reference() {
  if (weights_ && !reference_) {
    weights_->Begin("running the reference pass of");
    reference_.emplace(
        *weights_, tokenizer(), load_.reference_cache,
        source().digest + (HasOurBlocks() ? Concat("-", Name(load_.setup.precision)) : ""));
    weights_->Begin("");
  }
  return reference_ ? &*reference_ : nullptr;
}

double HostedWeights::Tolerance() const {
  // For weights that the engine has rounded its own way. Another model's logits give over 1.
  constexpr double kLooseTolerance = 0.6;
  const bool rounds_its_own_way = load_.as_stored || RecipeOf(load_.setup.precision);
  if (!weights_ || (rounds_its_own_way && !has_our_weights_)) return kLooseTolerance;
  if (load_.as_stored) return ToleranceOf(Precision::kQ8_0);
  // Servers keep tables and attention in fp16 whatever the weights are.
  return std::max(ToleranceOf(load_.setup.formats()),
                  engine_.traits.is_server ? ToleranceOf(Precision::kFp16) : 0);
}

}  // namespace ridgeline
