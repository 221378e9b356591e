#pragma once

#include "measure/ceilings.h"
#include "measure/profile.h"
#include "measure/sampling.h"
#include "measure/work.h"
#include "measure/work_cost.h"
#include "ridgeline/v1/types.pb.h"

// Between wire messages and the types of model/ and measure/, which know no Protobuf.
namespace ridgeline {

v1::Shape ToProto(const Architecture& shape);
// Throws Error for a trait that this release does not know.
Architecture FromProto(const v1::Shape& shape);

v1::Work ToProto(const Work& c);
// Throws Error for a phase that this release does not know.
Work FromProto(const v1::Work& work);

inline bool HasModel(const v1::Setup& setup) { return setup.workload() != kMatmulWorkload; }

using ResultConditions = google::protobuf::Map<std::string, double>;

// What a result's conditions say of its cost.
std::optional<Drafting> DraftingIn(const v1::Shape& shape, const ResultConditions& conditions);
// With all that the runner found: the weights' sizes, the experts, and how a draft fared.
Cost CostAsRun(const v1::Shape& shape, const Formats& formats, const Work& work,
               const ResultConditions& conditions);
Formats AsStored(Formats formats, const ResultConditions& conditions);

v1::Sample ToProto(const Sample& sample);
std::vector<Sample> SamplesOf(const v1::Result& result);

v1::Ceilings ToProto(const Ceilings& ceilings);
Ceilings FromProto(const v1::Ceilings& ceilings);

// What a result says of how it ran, and the ceilings that then apply.
std::optional<bool> WasReplayed(const ResultConditions& conditions);
std::string ArithmeticOf(const v1::Result& result, const Ceilings& ceilings);
Ceilings CeilingsAsRun(const Ceilings& ceilings, Kernels kernels, const v1::Result& result);

void AddProfile(const Profile& profile, v1::Result& result);

Sampling SamplingOf(const v1::Method& method);

// Whether the cost model can tell what work its engine did.
bool HasKnownCost(const v1::Result& result);

}  // namespace ridgeline
