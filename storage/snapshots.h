#pragma once

#include <google/protobuf/message.h>

#include "storage/sqlite.h"

namespace ridgeline::storage {

// The id of the snapshot that equals this Device, Host or Ceilings, which is stored if it is new.
int64_t SaveSnapshot(Database& db, const google::protobuf::Message& message);

}  // namespace ridgeline::storage
