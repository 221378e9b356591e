#include <absl/strings/str_join.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/commands/connection.h"
#include "coordinator/commands/filters.h"
#include "coordinator/commands/model_lookup.h"
#include "coordinator/commands/output_file.h"
#include "coordinator/import/export_file.h"
#include "coordinator/import/row_costs.h"

namespace ridgeline {
namespace {

// Other tools' files are read whole.
constexpr size_t kLargestForeignFile = 256 << 20;

absl::StatusOr<std::string> ReadUpTo(std::istream& in, size_t limit, std::string bytes = "") {
  for (std::string part(1 << 16, '\0'); in && bytes.size() < limit;) {
    in.read(part.data(), static_cast<std::streamsize>(std::min(part.size(), limit - bytes.size())));
    bytes.append(part, 0, in.gcount());
  }
  if (in.bad()) return absl::InvalidArgumentError(std::strerror(errno));
  return bytes;
}

// Opens the database only once it has something to store.
class FileImporter {
 public:
  FileImporter(const Endpoint& endpoint, const ImportHints& hints)
      : endpoint_(endpoint), hints_(hints) {}

  // Gives the cells of the file's row.
  absl::StatusOr<std::vector<Cell>> Import(const std::string& name) {
    std::ifstream in(name == "-" ? "/dev/stdin" : name, std::ios::binary);
    absl::StatusOr<std::string> bytes =
        in ? ReadUpTo(in, kExportMagic.size()) : absl::InvalidArgumentError(std::strerror(errno));
    if (bytes.ok() && *bytes == kExportMagic) {
      return Store(name, "ridgeline", [&](const RecordSink& sink) { return ReadExport(in, sink); });
    }
    if (bytes.ok()) bytes = ReadUpTo(in, kLargestForeignFile, *bytes);
    if (!bytes.ok())
      return absl::InvalidArgumentError(absl::StrCat("cannot read ", name, ": ",
                                                     bytes.status().message(),
                                                     "; give the path of a file of results"));
    if (bytes->size() == kLargestForeignFile)
      return absl::InvalidArgumentError(name + " is over the limit of 256 MiB; split it");
    ASSIGN_OR_RETURN(const ForeignFile file, Read(*bytes, name));
    for (const std::string& note : file.notes)
      std::cerr << Printable(absl::StrCat(name, ": ", note)) << "\n";
    std::string sources = file.source;
    for (const ForeignFile& part : file.further) sources += "," + part.source;
    return Store(name, sources,
                 [&](const RecordSink& sink) { return SendForeignFile(file, name, sink); });
  }

 private:
  absl::StatusOr<ForeignFile> Read(const std::string& bytes, const std::string& name) {
    ASSIGN_OR_RETURN(ForeignFile file, ReadForeignFile(bytes, name, hints_));
    std::optional<Ledger> exact;
    if (!hints_.model_file.empty()) {
      ASSIGN_OR_RETURN(exact, LedgerOfCheckpoint(hints_.model_file));
    }
    std::vector<MeasuredCard> cards;
    if (std::error_code ignored;
        !endpoint_.server.empty() || std::filesystem::exists(endpoint_.database, ignored)) {
      RETURN_IF_ERROR(Connect());
      ASSIGN_OR_RETURN(cards, FindMeasuredCards(connection_->Results(), connection_->Provenance()));
    }
    RETURN_IF_ERROR(WithContext(AddLedgers(exact, cards, file), name));
    return file;
  }

  absl::Status Connect() {
    if (!connection_) {
      ASSIGN_OR_RETURN(connection_, Connection::Open(endpoint_, Connection::Use::kCreate));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Cell>> Store(
      const std::string& name, const std::string& source,
      const std::function<absl::Status(const RecordSink&)>& produce) {
    RETURN_IF_ERROR(Connect());
    const absl::StatusOr<v1::ImportResultsResponse> stored = connection_->ImportResults(produce);
    if (!stored.ok()) return WithContext(stored.status(), name);
    return std::vector<Cell>{name,
                             source,
                             stored->added(),
                             stored->replaced(),
                             stored->known(),
                             TextOrNull(absl::StrJoin(stored->sweep_ids(), ","))};
  }

  const Endpoint& endpoint_;
  const ImportHints& hints_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace

absl::Status Export(const Endpoint& endpoint, const FilterFlags& filters, const std::string& file) {
  ASSIGN_OR_RETURN(const v1::ResultFilter filter, BuildFilter(filters));
  int64_t results = 0;
  const auto produce = [&](const RecordSink& sink) -> absl::Status {
    ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint));
    RETURN_IF_ERROR(connection->ExportResults(filter, [&](const v1::Record& record) {
      results = record.end().results();
      return WithContext(sink(record), file);
    }));
    return results > 0 ? absl::OkStatus()
                       : absl::FailedPreconditionError(
                             "no results match; `coordinator query` shows what there is");
  };
  RETURN_IF_ERROR(WriteOutput(file, [&](std::ostream& out) { return WriteExport(out, produce); }));
  std::cerr << "Wrote " << Counted(results, "result") << " to " << Printable(file) << ".\n";
  return absl::OkStatus();
}

absl::Status Import(const Endpoint& endpoint, const std::vector<std::string>& files,
                    const ImportHints& hints, Format format) {
  FileImporter importer(endpoint, hints);
  const auto writer = RowWriter::Create(
      format, {"file", col::kSource, "added", "replaced", "known", "sweep_ids"}, std::cout);
  absl::Status worst;
  std::vector<std::string> errors;
  for (const std::string& file : files) {
    const absl::StatusOr<std::vector<Cell>> row = importer.Import(file);
    worst.Update(row.status());
    if (row.ok()) {
      writer->Write(*row);
    } else {
      errors.push_back(absl::StrCat(row.status().message(), "\n  Nothing of it was stored."));
    }
  }
  writer->Finish();
  return {worst.code(), absl::StrJoin(errors, "\nerror: ")};
}

}  // namespace ridgeline
