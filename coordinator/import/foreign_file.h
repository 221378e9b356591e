#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/text/row_writer.h"
#include "coordinator/import/record_sink.h"

// Other tools' results.
namespace ridgeline {

// What llama-bench says of the file that it ran. What it does not say is 0 or empty.
struct DescribedFile {
  std::string architecture;
  double parameters = 0;
  double tolerance = 0;  // A table rounds them.
  double bytes = 0;
  bool names_recipe = false;  // As a file's name does, and its type does not.
};

struct ForeignRow {
  int64_t line = 0;
  std::map<std::string, Cell> cells;  // By the view's column. What the file does not say is absent.
  std::vector<double> samples;        // Each as `latency_s` would be.
  std::vector<std::string> flags;
  // All that the file says of how it was run, known to Ridgeline or not. Rows of one case that
  // differ in any of these are told apart by it.
  std::map<std::string, std::string> settings;
  DescribedFile file;
  // What else tells it from another measurement with the same rate.
  std::string evidence;
  // The cells that an earlier release read otherwise, as it read them.
  std::map<std::string, Cell> first_reading;
  // Set if the second release stored the row otherwise: under that source, with those settings.
  std::string stored_source;
  std::map<std::string, std::string> stored_settings;
};

struct ForeignFile {
  std::string source;
  std::vector<ForeignRow> rows;
  std::vector<std::string> notes;  // For the person who imports it.
  // The lines on which tables start: of other kinds, and those that were read.
  std::set<int64_t> passed_over;
  std::set<int64_t> tables;
  std::vector<ForeignFile> further;  // The file's tables of other sources.
};

// What the user says of rows that do not say it themselves.
struct ImportHints {
  std::string model;
  std::string device_name;
  std::string model_file;
};

// Tells the format from the content, and completes the rows. `name` is for messages.
// InvalidArgument: the message names the line.
absl::StatusOr<ForeignFile> ReadForeignFile(std::string_view bytes, const std::string& name,
                                            const ImportHints& hints);

// Gives the sink a sweep for each of the file's sources. Equal rows get equal keys in any file.
absl::Status SendForeignFile(const ForeignFile& file, const std::string& name,
                             const RecordSink& sink);

}  // namespace ridgeline
