#include "coordinator/import/export_file.h"

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>
#include <zlib.h>

#include <istream>

#include "common/system/status.h"

namespace ridgeline {
namespace {

namespace io = google::protobuf::io;
namespace util = google::protobuf::util;

constexpr int kVersion = 1;

}  // namespace

absl::Status WriteExport(std::ostream& out,
                         const std::function<absl::Status(const RecordSink&)>& produce) {
  out << kExportMagic << kVersion << '\n';
  io::OstreamOutputStream stream(&out);
  io::GzipOutputStream::Options options;
  options.compression_level = Z_BEST_SPEED;
  io::GzipOutputStream zipped(&stream, options);
  const auto checked = [](bool written) {
    return written ? absl::OkStatus()
                   : absl::FailedPreconditionError("cannot write; check the free space");
  };
  RETURN_IF_ERROR(produce([&](const v1::Record& record) {
    return checked(util::SerializeDelimitedToZeroCopyStream(record, &zipped));
  }));
  return checked(zipped.Close());
}

absl::Status ReadExport(std::istream& in, const RecordSink& sink) {
  int version = 0;
  if (in >> version && version > kVersion)
    return absl::InvalidArgumentError("it is a later release's export; upgrade Ridgeline");
  const bool starts_well = version == kVersion && in.get() == '\n';
  io::IstreamInputStream stream(&in);
  io::GzipInputStream unzipped(&stream, io::GzipInputStream::GZIP);
  v1::Record record;
  bool ended = false;
  bool at_end = false;
  while (starts_well && util::ParseDelimitedFromZeroCopyStream(&record, &unzipped, &at_end)) {
    ended = record.has_end();
    RETURN_IF_ERROR(sink(record));
    record.Clear();
  }
  // Only at its end has gzip compared its checksum.
  if (ended && at_end && unzipped.ZlibErrorCode() == Z_STREAM_END) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "the export is damaged or cut short; copy it again, as a binary file");
}

}  // namespace ridgeline
