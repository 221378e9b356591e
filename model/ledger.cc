#include "model/ledger.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "model/error.h"
#include "model/formats/json_file.h"
#include "model/names.h"

namespace ridgeline {

static void to_json(nlohmann::json& json, Operator op) { json = Name(op); }
static void from_json(const nlohmann::json& json, Operator& op) {
  op = ParseOperator(json.get<std::string>());
}
static void to_json(nlohmann::json& json, CostBasis basis) { json = Name(basis); }
static void from_json(const nlohmann::json& json, CostBasis& basis) {
  basis = ParseName<CostBasis>(kCostBasisNames, json.get<std::string>(), "basis of costs");
}
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Stage, op, launches, place, is_final, weights,
                                                weight_bytes, vector_bytes, short_weights, numbers,
                                                shared_numbers, cached_numbers, owns_cache, window,
                                                pair_flops, prompt_pair_flops, state_bytes,
                                                state_flops)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Ledger, family, basis, precision, width, vocab,
                                                context, experts, active_experts, sure_positions,
                                                parameters, weight_bytes, resting_weights, density,
                                                held_numbers, kept_numbers, stages, places)

namespace {

double SumOver(const Ledger& ledger, const auto& of_a_launch) {
  double sum = 0;
  for (const Stage& stage : ledger.stages) sum += stage.launches * of_a_launch(stage);
  return sum;
}

void DropDefaults(nlohmann::json& object, const nlohmann::json& defaults) {
  for (const auto& [name, value] : defaults.items()) {
    if (object[name] == value) object.erase(name);
  }
}

bool HasOnlySizes(const nlohmann::json& json) {
  constexpr double kLargest = 0x1p52;
  if (json.is_structured()) return std::all_of(json.begin(), json.end(), HasOnlySizes);
  return !json.is_number() || (json >= 0 && json <= kLargest);
}

bool IsPossible(const Ledger& ledger) {
  const auto fits = [&](const Stage& stage) {
    return stage.place < std::max<int64_t>(std::ssize(ledger.places), 1) &&
           (stage.op != Operator::kExperts || ledger.active_experts > 0);
  };
  return std::ranges::all_of(ledger.stages, fits) && ledger.active_experts <= ledger.experts &&
         ledger.width > 0 && ledger.ActiveWeights() > 0 && ledger.StepBytes() > 0;
}

}  // namespace

double Ledger::ActiveWeights() const {
  return SumOver(
      *this, [&](const Stage& stage) { return stage.weights * ShareOf(stage, active_experts); });
}

double Ledger::StepBytes(std::optional<int64_t> place) const {
  return SumOver(*this, [&](const Stage& stage) {
    return stage.place == place.value_or(stage.place)
               ? stage.bytes() * ShareOf(stage, active_experts)
               : 0;
  });
}

double Ledger::GpuShare() const {
  const auto host = std::ranges::find(places, kHostPlace);
  return host == places.end() ? 1 : 1 - StepBytes(host - places.begin()) / StepBytes();
}

double Ledger::MatrixBytes(std::optional<double> experts_read) const {
  return SumOver(*this, [&](const Stage& stage) {
    return stage.weight_bytes * ShareOf(stage, experts_read.value_or(experts));
  });
}

double Ledger::CachedNumbers(int64_t positions) const {
  return SumOver(*this, [&](const Stage& stage) {
    const double held = stage.window > 0 ? std::min<double>(stage.window, positions) : positions;
    return stage.owns_cache ? held * stage.cached_numbers : 0;
  });
}

double Ledger::StateBytes() const {
  return SumOver(*this, [](const Stage& stage) { return stage.state_bytes; });
}

std::string LedgerText(const Ledger& ledger) {
  nlohmann::json json = ledger;
  const nlohmann::json plain_stage = Stage();
  for (nlohmann::json& stage : json["stages"]) DropDefaults(stage, plain_stage);
  DropDefaults(json, Ledger());
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Ledger ParseLedger(std::string_view text) {
  const nlohmann::json json = ParseJsonObject(text, "the model's ledger");
  try {
    Ledger ledger = HasOnlySizes(json) ? json.get<Ledger>() : Ledger();
    if (IsPossible(ledger)) return ledger;
  } catch (const nlohmann::json::exception& error) {
    throw Error(Fault::kInvalid, "the model's ledger is damaged: ", error.what());
  }
  throw Error(Fault::kInvalid, "the model's ledger is of no possible model");
}

}  // namespace ridgeline
