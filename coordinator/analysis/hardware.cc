#include "coordinator/analysis/hardware.h"

namespace ridgeline {

void HardwareIndex::Add(const std::string& hardware_id, const std::string& device_id,
                        const std::string& name) {
  const auto [entry, is_new] = chips_.try_emplace(name);
  if (is_new) entry->second = ChipNameOf(name);
  const ChipName& chip = entry->second;
  if (!chip.target.empty() && !chip.is_generic()) models_[chip.target].insert(chip.model);
  if (!hardware_id.empty() &&
      first_models_.try_emplace(device_id, chip.model).first->second != chip.model)
    reused_ids_.insert(hardware_id);
}

std::string HardwareIndex::KeyOf(const std::string& hardware_id, const std::string& name) const {
  if (!hardware_id.empty() && !reused_ids_.contains(hardware_id)) return hardware_id;
  if (hardware_id.empty() && name.empty()) return "";
  const ChipName& chip = chips_.at(name);
  if (!chip.is_generic()) return hardware_id + "\n" + chip.model;
  // It is taken for the named model with its chip, if only one is known.
  const auto named = models_.find(chip.target);
  return hardware_id + "\n" +
         (named != models_.end() && named->second.size() == 1 ? *named->second.begin()
                                                              : chip.model + " " + chip.target);
}

}  // namespace ridgeline
