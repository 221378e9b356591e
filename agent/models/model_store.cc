#include "agent/models/model_store.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/hub/file_checksums.h"
#include "common/rpc/conversions.h"
#include "common/system/checksum.h"
#include "common/system/paths.h"
#include "common/system/status.h"
#include "model/checkpoint.h"
#include "model/formats/gguf_names.h"
#include "model/headers/inventory.h"
#include "model/text/prompts.h"

// std::filesystem and model/ throw, and Obtain catches it.
namespace ridgeline {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kSeed = 0;
constexpr size_t kDigestDigits = 16;

std::string DigestOf(const Architecture& shape, std::string_view weights) {
  return Sha256(absl::StrCat(Describe(shape), "; ", weights)).substr(0, kDigestDigits);
}

protocol::ModelSource RandomModel(const Architecture& shape) {
  return {.shape = shape, .seed = kSeed, .digest = DigestOf(shape, absl::StrCat("seed ", kSeed))};
}

absl::Status FetchWeights(HubRepository& repository) {
  if (!fs::exists(repository.folder() / kShardIndexFile)) {
    absl::Status single = repository.Fetch(kWeightsFile);
    if (!absl::IsNotFound(single)) return single;
    const absl::Status index = repository.Fetch(kShardIndexFile);
    if (absl::IsNotFound(index)) {
      return WithContext(single, "it has no safetensors weights, and pickles are never loaded");
    }
    RETURN_IF_ERROR(index);
  }
  std::vector<std::string> shards;
  for (const fs::path& file : WeightFiles(repository.folder())) shards.push_back(file.filename());
  return repository.FetchAll(shards);
}

// A checkpoint may have no tokenizer.
absl::Status FetchTokenizer(HubRepository& repository) {
  for (const char* file :
       {kTokenizerFile, kAddedTokensFile, kTokenizerConfigFile, kVocabFile, kMergesFile}) {
    if (Tokenizer::IsIn(repository.folder())) break;
    absl::Status status = repository.Fetch(file);
    if (!status.ok() && !absl::IsNotFound(status)) return status;
  }
  return absl::OkStatus();
}

// A server needs these to build its tokenizer, even if it is sent only token ids.
absl::Status FetchWhatOthersRead(HubRepository& repository) {
  for (const char* file : {kTokenizerConfigFile, "tokenizer.model"}) {
    absl::Status status = repository.Fetch(file);
    if (absl::IsCancelled(status)) return status;
  }
  return absl::OkStatus();
}

bool IsRunnable(const fs::path& checkpoint) {
  return Capture([&] {
           ReadExactConfig(checkpoint);
           if (IsGguf(checkpoint)) OpenCheckpoint(checkpoint);
           return absl::OkStatus();
         })
      .ok();
}

absl::StatusOr<Ledger> LedgerIn(const fs::path& checkpoint) {
  return Capture([&]() -> absl::StatusOr<Ledger> { return LedgerOf(ReadInventory(checkpoint)); });
}

// Of the first file that is asked for.
absl::Status ForUser(const absl::Status& fetched) {
  return absl::IsPermissionDenied(fetched)
             ? WithContext(fetched, "it does not exist, or needs an HF_TOKEN that may read it")
             : fetched;
}

absl::StatusOr<std::string> ChecksumOf(const fs::path& file) {
  const fs::path content = fs::canonical(file);
  // The Hub's cache links a file to blobs/CHECKSUM, which may link on to a name of another kind.
  std::error_code not_a_link;
  const fs::path blob = fs::read_symlink(file, not_a_link);
  std::string name = blob.filename();
  const bool is_named = blob.parent_path().filename() == "blobs" && IsHex(name, 64);
  if (is_named && fs::file_size(content) > kMostBytesHashedWhole) return name;
  ASSIGN_OR_RETURN(std::string checksum,
                   RememberedChecksum(content, CacheHome() / "ridgeline/checksums"));
  if (is_named && name != checksum) {
    return absl::DataLossError(absl::StrCat(
        content.string(), " does not match its checksum; delete it, and it is downloaded again"));
  }
  return checksum;
}

absl::StatusOr<std::string> WeightsText(const fs::path& checkpoint) {
  std::string weights = "sha256";
  for (const fs::path& file : WeightFiles(checkpoint)) {
    ASSIGN_OR_RETURN(const std::string checksum, ChecksumOf(file));
    absl::StrAppend(&weights, " ", checksum);
  }
  return weights;
}

bool IsInside(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(fs::weakly_canonical(fs::absolute(folder)));
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

bool ModelStore::MayRead(const fs::path& path) const {
  return options_.allow_any_folder ||
         std::ranges::any_of(options_.model_dirs,
                             [&](const fs::path& base) { return IsInside(path, base); });
}

absl::Status ModelStore::CheckLinksIn(const fs::path& folder) const {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.is_symlink() || entry.is_directory() || MayRead(fs::weakly_canonical(entry)))
      continue;
    return absl::PermissionDeniedError(entry.path().filename().string() +
                                       " links to a file outside the agent's --model-dir; copy it "
                                       "in, or add its folder as a --model-dir");
  }
  return absl::OkStatus();
}

absl::StatusOr<fs::path> ModelStore::FindOnDisk(const std::string& location) const {
  const fs::path given = ExpandHome(location);
  std::vector<fs::path> candidates = {given};
  if (given.is_relative()) {
    candidates.clear();
    for (const fs::path& base : options_.model_dirs)
      candidates.push_back(fs::absolute(base / given));
  }
  for (const fs::path& candidate : candidates) {
    std::error_code error;
    fs::path folder = fs::canonical(candidate, error);
    if (error || !MayRead(folder)) continue;
    if (fs::is_directory(folder)) {
      RETURN_IF_ERROR(CheckLinksIn(folder));
      return folder;
    }
    if (!IsGgufName(candidate)) {
      return absl::InvalidArgumentError(absl::StrCat(
          location, " is a file; name the folder that holds ", kConfigFile, ", or a .gguf file"));
    }
    // A link keeps its own name, which tells of the other parts.
    fs::path file = fs::canonical(candidate.parent_path()) / candidate.filename();
    const auto may_read = [&](const fs::path& part) { return MayRead(fs::weakly_canonical(part)); };
    if (std::ranges::all_of(GgufParts(file), may_read)) return file;
  }
  // The same words whether or not it exists, so that a sweep cannot explore an agent's disk.
  return absl::NotFoundError(
      absl::StrCat("there is no ", IsGgufName(location) ? "file " : "folder ", location,
                   options_.allow_any_folder ? "; check the path"
                                             : " under the agent's --model-dir; put it there"));
}

absl::StatusOr<fs::path> ModelStore::FetchGguf(const HubFile& file, const Task& task) {
  HubRepository repository(options_.hub, file.id, clock_, task);
  const std::vector<fs::path> parts = GgufParts(file.path);
  RETURN_IF_ERROR(ForUser(repository.FetchAll({parts.begin(), parts.end()})));
  return repository.folder() / file.path;
}

absl::StatusOr<fs::path> ModelStore::Locate(const v1::Model& model, const Task& task,
                                            Families families) {
  // As in Transformers, a folder wins over a Hub id of that name; but not over a published model.
  if (!model.has_shape()) {
    absl::StatusOr<fs::path> found = FindOnDisk(model.location());
    if (found.ok() || absl::IsPermissionDenied(found.status())) return found;
    if (const auto file = AsHubFile(model.location())) return FetchGguf(*file, task);
    if (!IsHubId(model.location()) || IsGgufName(model.location())) return found;
  }
  if (!IsHubId(model.location())) return absl::InvalidArgumentError("that is not a Hub id");

  HubRepository repository(options_.hub, model.location(), clock_, task);
  const absl::Status config = repository.Fetch(kConfigFile);
  if (absl::IsNotFound(config) && absl::StrContainsIgnoreCase(model.location(), "gguf"))
    return WithContext(config, "name one of its files, as OWNER/NAME:FILE.gguf");
  RETURN_IF_ERROR(ForUser(config));
  if (model.weights() == kRandom) return repository.folder();
  // Refuses another architecture before gigabytes are fetched.
  if (families == Families::kKnown) ReadExactConfig(repository.folder());
  RETURN_IF_ERROR(FetchWeights(repository));
  RETURN_IF_ERROR(FetchTokenizer(repository));
  if (families == Families::kAny) RETURN_IF_ERROR(FetchWhatOthersRead(repository));
  return repository.folder();
}

absl::StatusOr<ObtainedModel> ModelStore::Resolve(const v1::Model& model, const Task& task,
                                                  Families families) {
  const bool random = model.weights() == kRandom;
  if (random && model.has_shape()) return ObtainedModel{RandomModel(FromProto(model.shape()))};
  ASSIGN_OR_RETURN(const fs::path folder, Locate(model, task, families));
  if (random) {
    const Config config = ReadConfig(folder);
    const Architecture& read = config.architecture;
    // A digest of GPT-2 covers its sizes alone, so random weights take nothing else from a config.
    ObtainedModel obtained{
        RandomModel(read.family != kGpt2Family
                        ? read
                        : Architecture{read.layers, read.width, read.heads, read.head_width,
                                       read.mlp_width, read.vocab, read.context})};
    if (config.unimplemented) obtained.flags.emplace_back("shape-only");
    obtained.precision = Capture([&]() -> absl::StatusOr<std::string> {
                           return IsGguf(folder) ? OpenCheckpoint(folder)->precision() : "";
                         }).value_or("");
    return obtained;
  }

  task.set_activity("checking " + model.name());
  if (families == Families::kAny && !model.has_shape() && !IsRunnable(folder)) {
    ASSIGN_OR_RETURN(const std::string weights, WeightsText(folder));
    const ModelLabel label = ReadLabel(folder);
    return ObtainedModel{{.folder = folder, .digest = DigestOf({}, weights)},
                         {"no-tokenizer"},
                         IsOwnPrecision(label.precision) ? label.precision : "",
                         label,
                         LedgerIn(folder)};
  }
  const std::unique_ptr<TensorSource> tensors = OpenCheckpoint(folder);
  const Architecture& shape = tensors->architecture();
  if (model.has_shape() && DescribeSizes(shape) != DescribeSizes(FromProto(model.shape()))) {
    return absl::FailedPreconditionError(
        absl::StrCat("the checkpoint in ", folder.string(), " does not match that model: it has ",
                     DescribeSizes(shape), "; delete it, and check HF_ENDPOINT"));
  }
  ASSIGN_OR_RETURN(const std::string weights, WeightsText(folder));
  ObtainedModel obtained{{.folder = folder, .shape = shape, .digest = DigestOf(shape, weights)},
                         {},
                         tensors->precision()};
  if (IsGguf(folder) && obtained.precision.empty()) obtained.label = ReadLabel(folder);
  if (IsOwnPrecision(obtained.label.precision)) obtained.label = {};  // Its tensors say otherwise.
  if (families == Families::kAny && IsGguf(folder)) obtained.ledger = LedgerIn(folder);
  if (!OpenTokenizer(folder, shape.vocab).usable) obtained.flags.emplace_back("no-tokenizer");
  return obtained;
}

// Advises random weights only where they would run.
std::string ModelStore::RemedyFor(const v1::Model& model, const Task& task) {
  if (model.has_shape())
    return "A sweep with `weights: random` times the same arithmetic with no download";
  v1::Model random = model;
  random.set_weights(kRandom);
  ModelStoreOptions offline = options_;
  offline.hub.offline = true;
  return Capture([&] {
           return ModelStore(offline, clock_).Resolve(random, task, Families::kKnown);
         }).ok()
             ? "A sweep with `weights: random` times its shape, with its family's usual arithmetic"
             : "In a sweep, a custom shape needs no file";
}

absl::StatusOr<ObtainedModel> ModelStore::Obtain(const v1::Model& model, const Task& task,
                                                 Families families) {
  absl::StatusOr<ObtainedModel> obtained = Capture([&] { return Resolve(model, task, families); });
  if (obtained.ok() || absl::IsCancelled(obtained.status())) return obtained;
  return absl::FailedPreconditionError(absl::StrCat("cannot get ", model.name(), ": ",
                                                    obtained.status().message(), ". ",
                                                    RemedyFor(model, task)));
}

}  // namespace ridgeline
