#pragma once

#include <optional>
#include <string>

#include "ridgeline/v1/client.pb.h"
#include "storage/sqlite.h"

// Users' files of prompts. They belong to a sweep by its idempotency key.
namespace ridgeline::storage {

// It also drops the parts that no sweep has claimed, and that were stored before `stale_before`.
void StorePrompts(Database& db, const v1::StorePromptsRequest& part, const std::string& now,
                  const std::string& stale_before);

// Of the file that a submission has sent under that path.
std::optional<std::string> FindPromptsLabel(Database& db, const std::string& idempotency_key,
                                            const std::string& path);

// Empty after the last.
std::string PromptsPart(Database& db, int64_t sweep_id, const std::string& label, int64_t part);

// Before the sweep itself. Their pages are overwritten.
void DeletePrompts(Database& db, int64_t sweep_id);

}  // namespace ridgeline::storage
