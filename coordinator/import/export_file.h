#pragma once

#include <iosfwd>

#include "coordinator/import/record_sink.h"

// The file that `coordinator export` writes, as records.proto describes it.
namespace ridgeline {

inline constexpr std::string_view kExportMagic = "ridgeline-export ";

// `produce` gives one series to the sink. The caller checks `out` afterwards.
absl::Status WriteExport(std::ostream& out,
                         const std::function<absl::Status(const RecordSink&)>& produce);

// `in` stands just after kExportMagic. Damage may show only after the last record.
absl::Status ReadExport(std::istream& in, const RecordSink& sink);

}  // namespace ridgeline
