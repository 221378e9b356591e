#include "common/rpc/conversions.h"
#include <algorithm>
#include "common/rpc/case_fields.h"
#include "model/architecture_json.h"

namespace ridgeline {

v1::Shape ToProto(const Architecture& shape) {
  v1::Shape proto;
  proto.set_layers(shape.layers);
  proto.set_width(shape.width);
  proto.set_heads(shape.heads);
  proto.set_head_width(shape.head_width);
  proto.set_mlp_width(shape.mlp_width);
  proto.set_vocab(shape.vocab);
  proto.set_context(shape.context);
  if (shape.family != kGpt2Family) proto.set_family(shape.family);
  proto.set_traits(TraitsText(shape));
  return proto;
}

Architecture FromProto(const v1::Shape& shape) {
  Architecture model{shape.layers(),    shape.width(), shape.heads(),  shape.head_width(),
                     shape.mlp_width(), shape.vocab(), shape.context()};
  if (!shape.family().empty()) model.family = shape.family();
  ReadTraits(shape.traits(), model);
  return model;
}

v1::Work ToProto(const Work& c) {
  v1::Work proto;
  proto.set_phase(Name(c.phase));
  for (const Key& key : Keys()) {
    if (key.count != nullptr) SetField(proto, key, c.*key.count);
    if (key.rate != nullptr) SetField(proto, key, c.*key.rate);
  }
  return proto;
}

Work FromProto(const v1::Work& work) {
  Work plain{ParsePhase(work.phase())};
  for (const Key& key : Keys()) {
    if (key.count != nullptr) plain.*key.count = CountIn(work, key);
    if (const Cell rate = key.rate != nullptr ? CellOf(key, {}, work) : Cell(); rate.index() != 0)
      plain.*key.rate = std::get<double>(rate);
  }
  return plain;
}

static Formats AsStored(Formats formats, const ResultConditions& conditions) {
  const auto bytes = [&](const std::string& name) {
    constexpr double kMostBytes = 16;
    const auto found = conditions.find(name);
    return found != conditions.end() && found->second > 0 && found->second <= kMostBytes
               ? found->second
               : 0;
  };
  for (const std::string_view name : kOperatorNames) {
    const Operator op = ParseOperator(name);
    if (const double each = bytes(BytesPerWeightCondition(op)); each > 0) formats.stored[op] = each;
  }
  if (const double density = bytes(kDensityCondition); density > 0)
    formats.density = std::min(density, 1.0);
  // Servers keep no cache in fp32, and a floor must not count more than is read.
  if (conditions.contains(kKvTypeUnknown)) formats.kv_type = KvType::kFp16;
  formats.activation_bytes = bytes(kActivationBytesCondition);
  return formats;
}

bool HasKnownCost(const v1::Result& result) {
  const bool is_sized =
      !result.shape().ledger().empty() ||
      (HasArchitecture(result.shape()) && !HasFlag(result, kPrecisionUnknownFlag) &&
       (result.precision().empty() || IsOwnPrecision(result.precision())));
  return is_sized && !HasFlag(result, kSpeculativeFlag) && !HasFlag(result, kQueuedFlag);
}

static double ConditionOr0(const ResultConditions& conditions, const std::string& name,
                           double most = 1e30) {
  return conditions.contains(name) ? std::fmin(std::fmax(conditions.at(name), 0), most) : 0;
}

CostModel CostModelOf(const v1::Shape& shape, const Formats& formats,
                      const ResultConditions& conditions) {
  if (!shape.ledger().empty()) return {ParseLedger(shape.ledger()), AsStored(formats, conditions)};
  std::optional<Drafting> drafting;
  if (shape.has_draft()) {
    drafting = {FromProto(shape.draft()), ConditionOr0(conditions, kDraftLength, kMostDraftTokens),
                ConditionOr0(conditions, kAcceptance, 1)};
  }
  return {FromProto(shape), AsStored(formats, conditions), drafting};
}

std::optional<RoutedExperts> CountedExperts(const ResultConditions& conditions) {
  if (!conditions.contains(kPromptExperts) && !conditions.contains(kStepExperts))
    return std::nullopt;
  return RoutedExperts{ConditionOr0(conditions, kPromptExperts),
                       ConditionOr0(conditions, kStepExperts)};
}

constexpr std::pair<double Roofs::*, const char*> kRoofConditions[] = {
    {&Roofs::flops_per_second, "flops_per_second"},
    {&Roofs::bytes_per_second, "bytes_per_second"},
    {&Roofs::launch_seconds, "launch_seconds"},
    {&Roofs::float_share, "float_share"}};

void NoteRoofsOfPlace(size_t place, const Roofs& roofs, ResultConditions& conditions) {
  for (const auto& [roof, name] : kRoofConditions)
    conditions[Concat("place_", place, "_", name)] = roofs.*roof;
}

std::vector<Roofs> RoofsElsewhere(const ResultConditions& conditions) {
  for (std::vector<Roofs> all;;) {
    Roofs next;
    for (const auto& [roof, name] : kRoofConditions) {
      next.*roof = ConditionOr0(conditions, Concat("place_", all.size() + 1, "_", name));
      if (next.*roof == 0) return all;
    }
    all.push_back(next);
  }
}

v1::Sample ToProto(const Sample& sample) {
  v1::Sample proto;
  proto.set_round(sample.round);
  proto.set_unix_ns(sample.unix_ns);
  proto.set_latency_s(sample.latency_s);
  return proto;
}

std::vector<Sample> SamplesOf(const v1::Result& result) {
  std::vector<Sample> samples;
  for (const v1::Sample& sample : result.samples()) {
    if (sample.error().empty())
      samples.push_back({sample.round(), sample.unix_ns(), sample.latency_s()});
  }
  return samples;
}

v1::Ceilings ToProto(const Ceilings& ceilings) {
  v1::Ceilings proto;
  proto.set_flops_per_second(ceilings.flops_per_second);
  proto.set_contended(ceilings.contended);
  proto.set_launch_seconds(ceilings.launch_seconds);
  proto.set_eager_launch_seconds(ceilings.eager_launch_seconds);
  for (const MemoryLevel& level : ceilings.levels) {
    v1::MemoryLevel& added = *proto.add_levels();
    added.set_name(level.name);
    added.set_capacity_bytes(level.capacity_bytes);
    added.set_bytes_per_second(level.bytes_per_second);
  }
  for (const ProbeSample& sample : ceilings.samples) {
    v1::ProbeSample& added = *proto.add_samples();
    added.set_ceiling(sample.ceiling);
    added.set_probe(sample.probe);
    added.set_unix_ns(sample.unix_ns);
    added.set_per_second(sample.per_second);
  }
  return proto;
}

Ceilings FromProto(const v1::Ceilings& ceilings) {
  Ceilings plain{ceilings.flops_per_second(), ceilings.launch_seconds()};
  plain.contended = ceilings.contended();
  plain.eager_launch_seconds = ceilings.eager_launch_seconds();
  for (const v1::MemoryLevel& level : ceilings.levels()) {
    plain.levels.push_back({.name = level.name(),
                            .capacity_bytes = level.capacity_bytes(),
                            .bytes_per_second = level.bytes_per_second()});
  }
  RaiseToLevelsBehind(plain.levels);  // The first release stored them unraised.
  for (const v1::ProbeSample& sample : ceilings.samples()) {
    plain.samples.push_back(
        {sample.ceiling(), sample.probe(), sample.unix_ns(), sample.per_second()});
  }
  plain.other_compute = OtherCompute(plain.samples);
  return plain;
}

std::optional<bool> WasReplayed(const ResultConditions& conditions) {
  const auto found = conditions.find(kReplayedCondition);
  return found != conditions.end() ? std::optional(found->second != 0) : std::nullopt;
}

std::string ArithmeticOf(const v1::Result& result, const Ceilings& ceilings) {
  return FastestOf(
      std::vector<std::string>(result.arithmetics().begin(), result.arithmetics().end()), ceilings);
}

Ceilings CeilingsAsRun(const Ceilings& ceilings, Kernels kernels, const v1::Result& result) {
  Ceilings as_run =
      AsRun(ceilings, kernels, WasReplayed(result.conditions()), ArithmeticOf(result, ceilings));
  as_run.elsewhere = RoofsElsewhere(result.conditions());
  return as_run;
}

void AddProfile(const Profile& profile, v1::Result& result) {
  const auto& [cycles, instructions, cache_misses] = profile.counters;
  if (cycles) result.mutable_counters()->set_cycles(*cycles);
  if (instructions) result.mutable_counters()->set_instructions(*instructions);
  if (cache_misses) result.mutable_counters()->set_cache_misses(*cache_misses);
  for (const OperatorTime& time : profile.operators) {
    v1::OperatorProfile& added = *result.add_operators();
    added.set_name(Name(time.op));
    added.set_launches(time.launches);
    added.set_seconds(time.seconds);
  }
  for (const Span& span : profile.spans) {
    v1::Span& added = *result.mutable_trace()->add_spans();
    added.set_name(Name(span.op));
    added.set_start_s(span.start_s);
    added.set_seconds(span.seconds);
  }
}

Sampling SamplingOf(const v1::Method& method) {
  Sampling sampling{method.target_error(), method.max_seconds(), method.min_runs(),
                    method.cooldown_seconds()};
  if (method.percentile() > 50)
    sampling.least_samples = method.percentile() > 90 ? kSamplesForP99 : kSamplesForP90;
  if (method.has_warmup()) sampling.warmup = method.warmup();
  if (method.has_runs()) sampling.runs = method.runs();
  return sampling;
}

}  // namespace ridgeline
