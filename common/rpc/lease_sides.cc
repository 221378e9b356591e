#include "common/rpc/lease_sides.h"

namespace ridgeline {

std::vector<v1::Side> SidesOf(const v1::Lease& lease) {
  if (lease.attempts().empty()) return {};
  std::vector<v1::Side> sides(1);
  v1::Side& first = sides.front();
  *first.mutable_setup() = lease.setup();
  *first.mutable_attempts() = lease.attempts();
  if (lease.has_ceilings()) *first.mutable_ceilings() = lease.ceilings();
  first.set_check_ceilings(lease.check_ceilings());
  sides.insert(sides.end(), lease.other_sides().begin(), lease.other_sides().end());
  return sides;
}

void AddSide(v1::Side side, v1::Lease& lease) {
  if (!lease.attempts().empty()) {
    *lease.add_other_sides() = std::move(side);
    return;
  }
  lease.mutable_setup()->Swap(side.mutable_setup());
  lease.mutable_attempts()->Swap(side.mutable_attempts());
  if (side.has_ceilings()) lease.mutable_ceilings()->Swap(side.mutable_ceilings());
  lease.set_check_ceilings(side.check_ceilings());
}

}  // namespace ridgeline
