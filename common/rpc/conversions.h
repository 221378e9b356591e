#pragma once

#include "measure/ceilings.h"
#include "measure/profile.h"
#include "measure/sampling.h"
#include "measure/work.h"
#include "measure/work_cost.h"
#include "ridgeline/v1/types.pb.h"

#include <algorithm>

// Between wire messages and the types of model/ and measure/, which know no Protobuf.
namespace ridgeline {

v1::Shape ToProto(const Architecture& shape);
// Throws Error for a trait that this release does not know.
Architecture FromProto(const v1::Shape& shape);

v1::Work ToProto(const Work& c);
// Throws Error for a phase that this release does not know.
Work FromProto(const v1::Work& work);

inline bool HasModel(const v1::Setup& setup) { return setup.workload().empty(); }

using ResultConditions = google::protobuf::Map<std::string, double>;

inline bool HasArchitecture(const v1::Shape& shape) { return shape.layers() > 0; }

// From its ledger if it has one, and with all that the runner found: the weights' sizes, and how a
// draft fared. Throws Error.
CostModel CostModelOf(const v1::Shape& shape, const Formats& formats,
                      const ResultConditions& conditions);

// Nothing unless the runner counted them. Another engine's are then taken to be evenly spread.
std::optional<RoutedExperts> CountedExperts(const ResultConditions& conditions);
inline Cost CostAsRun(const CostModel& model, const Work& work,
                      const ResultConditions& conditions) {
  const std::optional<RoutedExperts> counted = CountedExperts(conditions);
  return counted ? model.At(work, *counted) : model.At(work);
}
// The same with the fewest experts that the work can have read.
inline Cost LeastCost(const CostModel& model, const Work& work,
                      const ResultConditions& conditions) {
  return model.At(work, CountedExperts(conditions).value_or(RoutedExperts()));
}

// The roofs of a split model's further places, which a result keeps among its conditions.
void NoteRoofsOfPlace(size_t place, const Roofs& roofs, ResultConditions& conditions);
std::vector<Roofs> RoofsElsewhere(const ResultConditions& conditions);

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

inline bool HasFlag(const v1::Result& result, std::string_view flag) {
  return std::ranges::find(result.flags(), flag) != result.flags().end();
}

// Whether the cost model can tell what work its engine did.
bool HasKnownCost(const v1::Result& result);

}  // namespace ridgeline
