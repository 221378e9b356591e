#pragma once

#include <map>

#include "model/formats/stored_tensor.h"

namespace ridgeline {

// Reads a file's header and checks that the file holds every tensor that it lists. Throws Error.
std::map<std::string, StoredTensor> ListSafetensors(const std::filesystem::path& file,
                                                    const FileOpener& open = OpenOnDisk);

}  // namespace ridgeline
