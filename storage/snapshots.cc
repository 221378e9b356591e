#include "storage/snapshots.h"

#include <google/protobuf/json/json.h>

namespace ridgeline::storage {

int64_t SaveSnapshot(Database& db, const google::protobuf::Message& message) {
  if (const auto id = db.Integer("SELECT id FROM snapshots WHERE message = ?", {message})) {
    return *id;
  }
  google::protobuf::json::PrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  const absl::Status printed = google::protobuf::json::MessageToJsonString(message, &json, options);
  if (!printed.ok()) throw Failure(printed);
  return db.Insert("INSERT INTO snapshots (message, json) VALUES (?, ?)", {message, json});
}

}  // namespace ridgeline::storage
