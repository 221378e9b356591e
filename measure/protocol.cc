#include "measure/protocol.h"

#include <concepts>
#include <type_traits>
#include <utility>

#include "measure/keys.h"
#include "model/architecture_json.h"
#include "model/formats/json_file.h"

namespace ridgeline {
namespace {

template <typename T, typename = void>
struct Serializer : nlohmann::adl_serializer<T> {};

using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t,
                                  double, std::allocator, Serializer>;

// An absent value is null.
template <typename T>
struct Serializer<std::optional<T>> {
  static void to_json(Json& json, const std::optional<T>& value) {
    json = value ? Json(*value) : Json();
  }
  static void from_json(const Json& json, std::optional<T>& value) {
    value = json.is_null() ? std::nullopt : std::optional(json.get<T>());
  }
};

// The library would cast any number to an integer, whether or not it fits.
template <std::integral T>
  requires(!std::same_as<T, bool>)
struct Serializer<T> : nlohmann::adl_serializer<T> {
  template <typename Number>
  static void from_json(const Number& json, T& value) {
    const auto take = [&](auto number) {
      value = static_cast<T>(number);
      return std::in_range<T>(number);
    };
    const bool fits = json.is_number_unsigned() ? take(json.template get_ref<const uint64_t&>())
                                                : json.is_number_integer() &&
                                                      take(json.template get_ref<const int64_t&>());
    if (!fits) {
      throw Error(Fault::kInvalid, "a runner message has a count that is not whole or too large");
    }
  }
};

}  // namespace

// Argument-dependent lookup must find these, so they stand in their types' namespaces.
static void to_json(Json& json, Phase value) { json = Name(value); }
static void to_json(Json& json, Precision value) { json = Name(value); }
static void to_json(Json& json, KvType value) { json = Name(value); }
static void from_json(const Json& json, KvType& value) {
  value = ParseKvType(json.get<std::string>());
}
static void to_json(Json& json, Kernels value) { json = Name(value); }
static void to_json(Json& json, MatmulKernel value) { json = Name(value); }
static void from_json(const Json& json, MatmulKernel& value) {
  value = ParseMatmulKernel(json.get<std::string>());
}
static void to_json(Json& json, Operator value) { json = Name(value); }
static void from_json(const Json& json, Operator& value) {
  value = ParseOperator(json.get<std::string>());
}
static void from_json(const Json& json, Phase& value) {
  value = ParsePhase(json.get<std::string>());
}
static void from_json(const Json& json, Precision& value) {
  value = ParsePrecision(json.get<std::string>());
}
static void from_json(const Json& json, Kernels& value) {
  value = ParseKernels(json.get<std::string>());
}
NLOHMANN_JSON_SERIALIZE_ENUM(Fault, {{Fault::kInternal, "internal"},
                                     {Fault::kInvalid, "invalid"},
                                     {Fault::kUnsupported, "unsupported"},
                                     {Fault::kOutOfMemory, "out_of_memory"},
                                     {Fault::kEngineLost, "engine_lost"}})

// A key that is left out takes its field's default.
#define RIDGELINE_FIELDS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT

// The sizes, the family, and any traits as an object.
constexpr std::array<std::pair<const char*, int64_t Architecture::*>, 7> kSizeFields = {
    {{"layers", &Architecture::layers},
     {"width", &Architecture::width},
     {"heads", &Architecture::heads},
     {"head_width", &Architecture::head_width},
     {"mlp_width", &Architecture::mlp_width},
     {"vocab", &Architecture::vocab},
     {"context", &Architecture::context}}};
static void to_json(Json& json, const Architecture& model) {
  for (const auto& [name, size] : kSizeFields) json[name] = model.*size;
  json["family"] = model.family;
  if (const std::string traits = TraitsText(model); !traits.empty())
    json["traits"] = Json::parse(traits);
}
static void from_json(const Json& json, Architecture& model) {
  for (const auto& [name, size] : kSizeFields) model.*size = json.value(name, int64_t{0});
  model.family = json.value("family", kGpt2Family);
  if (json.contains("traits")) ReadTraits(json["traits"].dump(), model);
}

static void to_json(Json& json, const Work& work) {
  json["phase"] = work.phase;
  for (const Key& key : Keys()) {
    if (key.count != nullptr) json[std::string(key.column)] = work.*key.count;
    if (key.rate != nullptr) json[std::string(key.column)] = work.*key.rate;
  }
}
static void from_json(const Json& json, Work& work) {
  work.phase = json.value("phase", Phase::kForward);
  for (const Key& key : Keys()) {
    if (key.count != nullptr) work.*key.count = json.value(std::string(key.column), int64_t{0});
    if (key.rate != nullptr) work.*key.rate = json.value(std::string(key.column), 0.0);
  }
}
RIDGELINE_FIELDS(Setup, backend, precision, kernels, threads, device, kv_type, sparsity)
RIDGELINE_FIELDS(EngineDevice, key, precisions, name, kind, vendor, driver, uuid, pci_address,
                 memory_bytes, cache_bytes, facts)
RIDGELINE_FIELDS(Backend, name, engine_version, devices, problem)
RIDGELINE_FIELDS(Sampling, target_error, max_seconds, min_runs, cooldown_seconds, warmup, runs,
                 least_samples)
RIDGELINE_FIELDS(ServedRequest, round, unix_ns, latency_s, ttft_s, tokens, error)
RIDGELINE_FIELDS(Sample, round, unix_ns, latency_s)
RIDGELINE_FIELDS(MemoryLevel, name, capacity_bytes, probe_bytes)
RIDGELINE_FIELDS(ProbeSample, ceiling, probe, unix_ns, per_second)
RIDGELINE_FIELDS(Span, op, start_s, seconds)
RIDGELINE_FIELDS(OperatorTime, op, launches, seconds)
RIDGELINE_FIELDS(Counters, cycles, instructions, cache_misses)
RIDGELINE_FIELDS(Profile, operators, spans, counters)
RIDGELINE_FIELDS(MatmulCase, kernel, warps)

namespace protocol {

RIDGELINE_FIELDS(ModelSource, folder, shape, seed, digest)
RIDGELINE_FIELDS(Load, model, setup, reference_cache, workload, narrates, quality, engine,
                 as_stored, draft, draft_tokens, named_shape, prompts)
RIDGELINE_FIELDS(Train, work, tokens, steps)
RIDGELINE_FIELDS(Trained, loss, gradient_norm, skipped)
RIDGELINE_FIELDS(Progressed, activity, share)
RIDGELINE_FIELDS(Loaded, blocks, perplexity, conditions, backend, precision, replayed)
RIDGELINE_FIELDS(Prepared, engine_version, flags, ledger, conditions, perplexity)
RIDGELINE_FIELDS(Prompts, text, is_first)
RIDGELINE_FIELDS(Serve, index, sampling, limit_seconds, reads_energy, stop_above)
RIDGELINE_FIELDS(Served, requests, requests_per_sec, itl_p99_s, percentile_needs_s, flags,
                 conditions)
RIDGELINE_FIELDS(Score, work, tokens, path)
RIDGELINE_FIELDS(Start, work, tokens)
RIDGELINE_FIELDS(Ran, seconds, prompt_tokens, new_tokens, peak_memory_bytes)
RIDGELINE_FIELDS(Check, setup)
RIDGELINE_FIELDS(Mark, work)
RIDGELINE_FIELDS(Prepare, cases, matmuls, sampling)
RIDGELINE_FIELDS(Turn, index, round, runs, renews, settle_seconds)
RIDGELINE_FIELDS(Conclude, index, profile, energy_window_seconds, settle_seconds)
RIDGELINE_FIELDS(ProbeTurn, setup, levels, ceiling, probe)
RIDGELINE_FIELDS(Calibrate, setup, levels, passes, arithmetic)
RIDGELINE_FIELDS(Generate, prompt, new_tokens)
RIDGELINE_FIELDS(WriteLogits, work, prompts, path)
RIDGELINE_FIELDS(Described, backends, version, own_version)
RIDGELINE_FIELDS(Sampled, index, samples, run_seconds, peak_memory_bytes, cpu_seconds, wall_seconds,
                 conditions)
RIDGELINE_FIELDS(WindowClosed, seconds, tokens)
RIDGELINE_FIELDS(Probed, samples)
RIDGELINE_FIELDS(Failed, fault, message)
RIDGELINE_FIELDS(Ended, index, failure, logit_error, profile, conditions, flags)
RIDGELINE_FIELDS(Printed, words)
RIDGELINE_FIELDS(Generated, prompt_tokens, new_tokens, text)

namespace {

template <typename Variant>
std::string EncodeAny(const Variant& variant) {
  Json json;
  std::visit(
      [&]<typename Message>(const Message& message) {
        if constexpr (!std::is_empty_v<Message>) json = message;
        json["type"] = Message::kType;
      },
      variant);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

template <typename Variant, size_t kIndex = 0>
Variant DecodeAs(const std::string& type, const Json& json) {
  if constexpr (kIndex == std::variant_size_v<Variant>) {
    throw Error(Fault::kInvalid, "a runner message has the unknown type '", type, "'");
  } else {
    using Message = std::variant_alternative_t<kIndex, Variant>;
    if (type != Message::kType) return DecodeAs<Variant, kIndex + 1>(type, json);
    Message message;
    if constexpr (!std::is_empty_v<Message>) json.get_to(message);
    return message;
  }
}

template <typename Variant>
Variant DecodeAny(std::string_view line) {
  const Json json(ParseJsonObject(line, "a runner message"));
  try {
    return DecodeAs<Variant>(json.at("type").get<std::string>(), json);
  } catch (const Json::exception& error) {
    throw Error(Fault::kInvalid, "a runner message is malformed: ", error.what());
  }
}

}  // namespace

std::string Encode(const Request& request) { return EncodeAny(request); }
std::string Encode(const Event& event) { return EncodeAny(event); }
Request DecodeRequest(std::string_view line) { return DecodeAny<Request>(line); }
Event DecodeEvent(std::string_view line) { return DecodeAny<Event>(line); }

}  // namespace protocol
}  // namespace ridgeline
