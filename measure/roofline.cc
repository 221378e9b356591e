#include "measure/roofline.h"

#include <algorithm>

#include "model/error.h"

namespace ridgeline {
namespace {

constexpr std::string_view kMixed = "mixed";

std::string_view Dominant(const Floors& floors) {
  const double most = floors.sum() * 2 / 3;
  if (floors.compute >= most) return "compute";
  if (floors.memory >= most) return "memory";
  return floors.overhead >= most ? "overhead" : kMixed;
}

std::string_view RoofOf(const Cost& cost, const Roofs& roofs) {
  const std::string_view roof = Dominant(FloorsOf(cost, roofs));
  for (double Roofs::* ceiling :
       {&Roofs::flops_per_second, &Roofs::bytes_per_second, &Roofs::launch_seconds}) {
    for (const double factor : {0.75, 1.25}) {
      Roofs moved = roofs;
      moved.*ceiling *= factor;
      if (Dominant(FloorsOf(cost, moved)) != roof) return kMixed;
    }
  }
  return roof;
}

}  // namespace

const MemoryLevel& LevelFor(const Ceilings& ceilings, const Cost& cost) {
  for (const MemoryLevel& level : ceilings.levels) {
    if (level.capacity_bytes == 0 || cost.working_set_bytes <= level.capacity_bytes) return level;
  }
  throw Error(Fault::kInvalid, "the ceilings lack the bandwidth of main memory");
}

Roofs RoofsFor(const Ceilings& ceilings, const Cost& cost) {
  const auto floats = ceilings.other_compute.find(kFloatCompute);
  return {ceilings.flops_per_second, LevelFor(ceilings, cost).bytes_per_second,
          ceilings.launch_seconds,
          floats != ceilings.other_compute.end() ? floats->second / ceilings.flops_per_second : 1};
}

Floors FloorsOf(const Cost& cost, const Roofs& roofs) {
  Floors floors;
  for (const OperatorCost& op : cost.operators) {
    const double computing =
        op.flops / roofs.flops_per_second / (StaysFloat(op.op) ? roofs.float_share : 1);
    const double moving = op.bytes / roofs.bytes_per_second;
    const double floor = std::max({computing, moving, roofs.launch_seconds});
    (floor == computing ? floors.compute
     : floor == moving  ? floors.memory
                        : floors.overhead) += op.launches * floor;
  }
  return floors;
}

Verdict Judge(const Cost& cost, const Roofs& roofs, double seconds) {
  return JudgeShare(cost, roofs, FloorsOf(cost, roofs).sum() / seconds);
}

Verdict JudgeShare(const Cost& cost, const Roofs& roofs, double roof_fraction) {
  const std::string_view roof = RoofOf(cost, roofs);
  return {roof, roof_fraction, roof_fraction < 0.5 ? "software" : roof};
}

}  // namespace ridgeline
