#pragma once

#include <string>
#include <vector>

#include "coordinator/import/foreign_file.h"

// What makes another tool's rows the same measurement, and what the same case.
namespace ridgeline {

// One spelling for a number or a truth value, whichever format or spreadsheet it has been through.
std::string PlainSetting(const std::string& value);

// Adds "name=value" to the row's `kernels`, unless that names the setting already.
void NameSetting(ForeignRow& row, const std::string& name, const std::string& value);

// Says that the second release stored the row as it stands now, under `source`. Whatever changes
// afterwards, importing it finds that stored row and corrects it.
void KeepStoredReading(ForeignRow& row, const std::string& source);

// Names every setting in which rows of one case on one device differ.
void TellApart(std::vector<ForeignRow>& rows);

struct FileIdentity {
  std::vector<std::string> keys;  // By row, as storage/import_keys.h describes them.
  std::string uid;
  std::string first_uid;  // The one that the first release gave the file.
};

FileIdentity IdentityOf(const ForeignFile& file);

}  // namespace ridgeline
