#pragma once

#include "common/text/row_writer.h"
#include "measure/keys.h"
#include "ridgeline/v1/types.pb.h"

// The table of keys, applied to a case on the wire.
namespace ridgeline {

// `part` is the Setup or the Work that has the key's field.
void SetField(google::protobuf::Message& part, const Key& key, const Cell& value);
int64_t CountIn(const google::protobuf::Message& part, const Key& key);

// What its column holds. NULL for 0, and for a key that only a result can tell.
Cell CellOf(const Key& key, const v1::Setup& setup, const v1::Work& work);

}  // namespace ridgeline
