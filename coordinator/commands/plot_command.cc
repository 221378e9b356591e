#include <absl/strings/ascii.h>
#include <sys/mman.h>

#include <fstream>
#include <iostream>

#include "common/process/subprocess.h"
#include "common/system/descriptor.h"
#include "common/system/paths.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/commands/connection.h"
#include "coordinator/commands/filters.h"
#include "coordinator/commands/output_file.h"
#include "platform/process/processes.h"

namespace ridgeline {
namespace {

absl::StatusOr<std::string> ImageFormatOf(const std::string& file) {
  const std::string extension =
      absl::AsciiStrToLower(std::filesystem::path(file).extension().string());
  if (file == "-" || extension == ".svg") return "svg";
  if (extension == ".pdf") return "pdf";
  return absl::InvalidArgumentError("--output " + file + " must end in .svg or .pdf");
}

absl::Status DrawFigure(const Figure& figure, const std::string& format, std::ostream& out) {
  const Descriptor described(memfd_create("figure", MFD_CLOEXEC));
  const Descriptor image(memfd_create("image", MFD_CLOEXEC));
  if (!image.valid() || !described.WriteAll(figure.json) ||
      lseek(described.get(), 0, SEEK_SET) != 0)
    return absl::ErrnoToStatus(errno, "cannot hand the figure over");
  const auto python =
      Subprocess::Start({.arguments = {Env("RIDGELINE_PYTHON").value_or("python3"),
                                       ProgramDirectory() / "../share/ridgeline/draw.py", format},
                         .input = described.get(),
                         .output = image.get(),
                         .errors = STDERR_FILENO,
                         .joins_group = true});
  const std::string ending = python.ok()
                                 ? (*python)->Wait(absl::Minutes(5)).value_or("took too long")
                                 : "did not start: " + std::string(python.status().message());
  if (ending != "exited with status 0")
    return absl::FailedPreconditionError(
        "Python " + ending +
        "; `plot` needs Matplotlib 3.7 or later in python3, or in the Python that "
        "RIDGELINE_PYTHON names");
  out << std::ifstream(PathOfDescriptor(image.get()), std::ios::binary).rdbuf();
  return absl::OkStatus();
}

}  // namespace

absl::Status WritePlot(const Endpoint& endpoint, const FilterFlags& filters,
                       const PlotOptions& options, const std::string& file) {
  ASSIGN_OR_RETURN(const std::string format, ImageFormatOf(file));
  ASSIGN_OR_RETURN(const v1::ResultFilter filter, BuildFilter(filters));
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint));
  ASSIGN_OR_RETURN(const Figure figure, FigureOf(options, filter, connection->Results()));
  RETURN_IF_ERROR(
      WriteOutput(file, [&](std::ostream& out) { return DrawFigure(figure, format, out); }));
  for (const std::string& note : figure.notes) std::cerr << Wrapped(note);
  std::cerr << "Wrote " << Printable(file) << ".\n";
  return absl::OkStatus();
}

}  // namespace ridgeline
