#include "measure/roofline.h"

#include <algorithm>
#include <cmath>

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
      if (Dominant(FloorsOf(cost, Scaled(roofs, ceiling, factor))) != roof) return kMixed;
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

double BandwidthFor(const Ceilings& ceilings, const Cost& cost, double level_rate) {
  if (ceilings.levels.size() < 2) return level_rate;
  const MemoryLevel& cache = ceilings.levels[ceilings.levels.size() - 2];
  if (cost.working_set_bytes <= cache.capacity_bytes || cache.bytes_per_second <= level_rate)
    return level_rate;
  const double kept =
      std::pow(cache.capacity_bytes / static_cast<double>(cost.working_set_bytes), 2);
  return 1 / (kept / cache.bytes_per_second + (1 - kept) / level_rate);
}

Roofs RoofsFor(const Ceilings& ceilings, const Cost& cost) {
  const auto floats = ceilings.other_compute.find(kFloatCompute);
  return {ceilings.flops_per_second,
          BandwidthFor(ceilings, cost, LevelFor(ceilings, cost).bytes_per_second),
          ceilings.launch_seconds,
          floats != ceilings.other_compute.end() ? floats->second / ceilings.flops_per_second : 1,
          ceilings.elsewhere};
}

Roofs Scaled(Roofs roofs, double Roofs::* ceiling, double factor) {
  roofs.*ceiling *= factor;
  for (Roofs& other : roofs.elsewhere) other.*ceiling *= factor;
  return roofs;
}

Floors FloorsOf(const Cost& cost, const Roofs& all) {
  Floors floors;
  for (const OperatorCost& op : cost.operators) {
    const bool is_elsewhere = op.place > 0 && op.place <= std::ssize(all.elsewhere);
    const Roofs& roofs = is_elsewhere ? all.elsewhere[op.place - 1] : all;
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

Verdict Agreed(Verdict usual, const Verdict& other) {
  if (usual.roof != other.roof) usual.roof = kMixed;
  if (usual.bound != other.bound) usual.bound = kMixed;
  return usual;
}

}  // namespace ridgeline
