// The owner's llama-server, through its own API, whose timings leave out HTTP.

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <absl/strings/numbers.h>
#include <algorithm>
#include <array>

#include "common/system/checksum.h"
#include "common/system/paths.h"
#include "common/system/random_id.h"
#include "common/system/status.h"
#include "engines/kinds/kinds.h"
#include "engines/support/cpu_odds.h"
#include "engines/support/group_meter.h"
#include "engines/support/hosted_engine.h"
#include "engines/support/llama_log.h"
#include "engines/support/llama_perplexity.h"
#include "engines/support/llama_placement.h"
#include "engines/support/openai_api.h"
#include "engines/support/server_process.h"
#include "engines/support/top_tokens.h"
#include "measure/keys.h"
#include "measure/work_cost.h"
#include "model/formats/gguf_names.h"

namespace ridgeline {
namespace {

using nlohmann::json;

// The server makes one token beyond a decode's last step, and wants a position free after that.
constexpr int64_t kSparePositions = 2;

constexpr std::string_view kGpuLayers = " -ngl --gpu-layers --n-gpu-layers ";
constexpr std::string_view kUbatch = " -ub --ubatch-size ";

std::string CacheType(const Setup& setup) {
  constexpr std::array kInLlama = {"f32", "f16", "q8_0", "bf16"};
  return kInLlama.at(static_cast<size_t>(setup.formats().kv_type));
}

int64_t UbatchIn(const std::vector<std::string>& args) {
  int64_t tokens = 0;
  for (size_t i = 1; i < args.size(); ++i) {
    if (HasArgument({args[i - 1]}, kUbatch) && !absl::SimpleAtoi(args[i], &tokens)) tokens = 0;
  }
  return tokens;
}

class LlamaServer : public HostedEngine {
 public:
  explicit LlamaServer(const Hosting& hosting)
      : engine_(hosting.engine), hear_server_(hosting.hear_server) {}

  std::vector<Backend> Describe() override {
    using enum Precision;
    const std::vector precisions = {kFp32, kFp16, kBf16, kQ8_0, kQ4_0, kQ4KM};
    const std::string version = Version();
    std::vector<Backend> backends = {
        {.name = "cpu", .engine_version = version, .devices = {{.precisions = precisions}}}};
    if (const std::optional<std::string> unused = UnusedInstructions(LogWithoutModel()))
      backends[0].devices[0].facts[kLacksFact] = *unused;
    for (const auto& line :
         FindInLines(Output("--list-devices"), R"(^  (([A-Za-z]+)\d+): (.*) \(\d+ MiB)")) {
      const std::string name = absl::AsciiStrToLower(line[2]);
      if (backends.back().name != name)
        backends.push_back({.name = name, .engine_version = version});
      backends.back().devices.push_back(
          {.key = line[1], .precisions = precisions, .name = line[3]});
    }
    return backends;
  }

  void Load(const protocol::Load& request) override { load_ = request; }

  void Admit(const Work& work) const override {
    RequireServersPhase(work);
    const Architecture& shape = load_.model.shape;
    if (shape.layers > 0 && work.positions() + kSparePositions > shape.context)
      throw Error(Fault::kUnsupported, "llama-server keeps ", kSparePositions, " of the model's ",
                  shape.context, " positions for itself; shorten the case");
    if (work.batch_size > kMostSlots)
      throw Error(Fault::kUnsupported, "llama-server has at most ", kMostSlots, " slots");
  }

  void ExpectChats() override { expects_chats_ = true; }

  protocol::Prepared Prepare(int64_t sequences, int64_t positions) override {
    if (load_.model.shape.layers > 0)
      positions = std::min(positions, load_.model.shape.context - kSparePositions);
    room_for_batches_ = {
        sequences, positions,
        std::max(sequences * positions, kUsualBatch)};  // All prompts start at once.
    if (load_.model.shape.layers == 0 && load_.setup.backend != "cpu" && !cpu_odds_) TakeCpuOdds();
    if (load_.quality && !load_.model.has_placeholder_tokens && !perplexity_) TakePerplexity();
    MakeRoom(room_for_batches_);
    // The file may have been replaced since the agent asked.
    return {version_, flags_, placed_, conditions_, perplexity_};
  }

  const ServerFacts* facts() const override { return &facts_; }

  std::optional<double> LogitError(const Work&, const RightLogits& reference) override {
    if (logit_error_) return logit_error_;
    if (room_.sequences == 0) MakeRoom(room_for_batches_);
    return logit_error_ = TopTokensError(reference, [&](std::span<const Token> prompt) {
             return ReadingReplies([&] { return ReadTopTokens(Likeliest(prompt, 20)); });
           });
  }

  std::optional<double> ErrorBesideCpu() override {
    if (logit_error_ || !cpu_odds_ || !cpu_odds_->are_known()) return logit_error_;
    if (room_.sequences == 0) MakeRoom(room_for_batches_);
    return logit_error_ = ReadingReplies(
               [&] { return cpu_odds_->ErrorOf(std::bind_front(&LlamaServer::Likeliest, this)); });
  }

  Run Start(const Work& work, const PromptWriter& writer) override {
    MakeRoom(room_for_batches_);
    return [this, work, &writer, prompts = NewPrompts(work, writer), is_first = true]() mutable {
      // A server that speculates would replay its last answer to a prompt that is nearly the same.
      if (!std::exchange(is_first, false)) {
        if (facts_.speculates && TraitsOf(work.phase).makes_tokens) {
          prompts = NewPrompts(work, writer);
        } else {
          Vary(work, writer, prompts);
        }
      }
      return ReadingReplies([&] { return RunOnce(work, prompts); });
    };
  }

  ServingTarget Serve(const Work& work) override {
    const bool chats = UsesChat(engine_, expects_chats_).value_or(false);
    const bool takes_text = chats || work.turns > 1 || !load_.prompts.empty();
    if (takes_text && load_.model.has_placeholder_tokens)
      throw Error(Fault::kUnsupported,
                  "the GGUF file that Ridgeline writes has no tokenizer, and so takes no text; "
                  "name a GGUF file of the model");
    room_ = {};  // The last case may have left requests running.
    MakeRoom({work.batch_size, takes_text ? room_for_batches_.positions : work.positions(),
              kUsualBatch,
              takes_text || work.cached_tokens > 0 ? Use::kServingAsUsual : Use::kServingAfresh});
    api_ = NewOpenAiApi(kLlamaDialect, {chats, /*takes_ids=*/true, SamplingKeys()});
    return {*client_, *api_, server_.get()};
  }

 private:
  using Prompts = std::vector<std::vector<Token>>;

  static constexpr int64_t kMostSlots = 256;
  static constexpr int64_t kUsualBatch = 2048;

  // As usual, it has its own settings for the prefix cache.
  enum class Use { kBatches, kServingAfresh, kServingAsUsual, kCpuOdds };

  struct Room {
    int64_t sequences = 0;
    int64_t positions = 0;
    int64_t tokens_at_once = 0;
    Use use = Use::kBatches;

    bool operator==(const Room&) const = default;
  };

  json Likeliest(std::span<const Token> prompt, int64_t count) {
    // After the first, each is one step on the cache of the last.
    json request = {{"prompt", prompt},
                    {"n_predict", 1},
                    {"n_probs", count},
                    {"id_slot", 0},
                    {"cache_prompt", true}};
    // It gives no odds with a token that is part of a character. A bias leaves them alone.
    if (!facts_.vocabulary.text.empty())
      request["logit_bias"] = json::array({json::array({"a", 1000})});
    return Complete(request).at("completion_probabilities").at(0).at("top_logprobs");
  }

  // If the CPU cannot run the model, its rows stay unchecked.
  void TakeCpuOdds() {
    const std::string subject =
        Concat(Version(), CacheType(load_.setup), json(engine_.args).dump());
    cpu_odds_.emplace(std::filesystem::path(load_.reference_cache) /
                      Concat(load_.model.digest, "-", Sha256(subject).substr(0, 16), ".json"));
    double bytes = 0;
    for (const std::filesystem::path& part : GgufParts(load_.model.folder))
      bytes += std::filesystem::file_size(part);
    if (cpu_odds_->are_known() || bytes > 0.8 * sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE))
      return;
    Capture([&] {
      MakeRoom({.sequences = 1,
                .positions = kGateLength,
                .tokens_at_once = kUsualBatch,
                .use = Use::kCpuOdds});
      cpu_odds_->Take(facts_.vocabulary.text, std::bind_front(&LlamaServer::Likeliest, this));
      return absl::OkStatus();
    }).IgnoreError();
  }

  void TakePerplexity() {
    MakeRoom({.sequences = 1, .positions = kQualityPositions, .tokens_at_once = kUsualBatch});
    perplexity_ = ReadingReplies([&] {
      return LlamaPerplexity(*client_, facts_.context.value_or(kQualityPositions),
                             [this](json request) { return Complete(std::move(request)); });
    });
  }

  // Leaves the slot with exactly the first `count` tokens.
  void Fill(int64_t slot, const std::vector<Token>& prompt, int64_t count, bool reuses) {
    Complete({{"prompt", std::span(prompt).first(count)},
              {"n_predict", 1},
              {"id_slot", slot},
              {"cache_prompt", reuses}});
  }

  // A request finds its slot by what that holds, and only neighbouring slots share a step.
  Prompts NewPrompts(const Work& work, const PromptWriter& writer) {
    const int64_t held =
        work.cached_tokens > 0 ? work.cached_tokens : std::max<int64_t>(work.prompt_end() - 1, 1);
    Prompts prompts;
    for (int64_t slot = 0; slot < work.batch_size; ++slot) {
      prompts.push_back(writer.Fresh(work.prompt_end()));
      if (work.batch_size > 1 || work.cached_tokens > 0 || work.phase == Phase::kDecode)
        Fill(slot, prompts.back(), held, /*reuses=*/false);
    }
    return prompts;
  }

  // The server aborts if it gets a prompt that it holds whole, and cannot take a token back, as in
  // a recurrence. Given one that differs, it reads the prompt again from the start where it must.
  void Vary(const Work& work, const PromptWriter& writer, Prompts& prompts) {
    for (int64_t slot = 0; slot < work.batch_size; ++slot) {
      if (work.cached_tokens > 0) Fill(slot, prompts[slot], work.cached_tokens, /*reuses=*/true);
      if (work.prompt_end() > 1 || work.batch_size == 1) writer.Change(prompts[slot].back());
    }
  }

  protocol::Ran RunOnce(const Work& work, const Prompts& prompts) {
    const bool decodes = work.phase == Phase::kDecode;
    const int64_t predicted = TokensToAskFor(work);
    json request = {{"prompt", prompts},
                    {"n_predict", predicted},
                    {"cache_prompt", work.cached_tokens > 0 || (decodes && work.prompt_end() > 1)},
                    {"response_fields", {"timings", "id_slot"}}};
    if (work.batch_size == 1) request["id_slot"] = 0;
    const json reply = Complete(request, work.batch_size);
    const json replies = reply.is_array() ? reply : json::array({reply});
    ConfirmCount("sequences", std::ssize(replies), work.batch_size);
    double seconds = 0;
    Drafts drafts;
    for (const json& one : replies) {
      const json& timings = one.at("timings");
      // A decode's prompt is not timed, however much of it had to be read again.
      if (!decodes)
        ConfirmCount("uncached prompt tokens", timings.at("prompt_n"), work.sequence_length);
      ConfirmCount("new tokens", timings.at("predicted_n"), predicted);
      if (one.at("id_slot") >= work.batch_size)
        throw Error(Fault::kInternal,
                    "llama-server spread the batch over slots that take no step together; give "
                    "this batch size a sweep of its own");
      drafts.proposed += DraftsIn(one).proposed;
      drafts.accepted += DraftsIn(one).accepted;
      // `predicted_ms` starts after the first token.
      const double prompt_ms = decodes ? 0 : timings.at("prompt_ms").get<double>();
      const double steps_ms = predicted > 1 ? timings.at("predicted_ms").get<double>() : 0;
      seconds = std::max(seconds, (prompt_ms + steps_ms) / 1e3);
    }
    return {
        .seconds = seconds, .drafted_tokens = drafts.proposed, .accepted_tokens = drafts.accepted};
  }

  json SamplingKeys() const {
    json keys = {{"temperature", 0}, {"top_k", 1}, {"samplers", {"top_k"}}, {"ignore_eos", true}};
    keys.update(facts_.Keys());
    return keys;
  }

  json Complete(json request, int64_t sequences = 1) {
    request.update(SamplingKeys());
    const HttpReply reply = client_->Post("/../completion", {&request, 1}, sequences).front();
    CheckReply(reply, server_.get());
    return ReadingReplies([&] { return json::parse(reply.body); });
  }

  std::string Program() const {
    if (engine_.path.empty()) return "llama-server";
    const std::filesystem::path path = std::filesystem::absolute(ExpandHome(engine_.path));
    return std::filesystem::is_directory(path) ? path / "llama-server" : path;
  }

  std::string Output(const char* flag) const {
    return LoggedProcess({Program(), flag}, {}, [](const std::string&) {}).Finish();
  }

  // It names its instructions before it finds that there is no such file.
  std::string LogWithoutModel() const {
    return LoggedProcess({Program(), "--model", "/dev/null/none", "--host", "127.0.0.1", "--port",
                          Concat(FreePort()), "--verbosity", "4"},
                         {{"LLAMA_ARG_FIT", "off"}}, [](const std::string&) {})
        .OutputWithin(absl::Seconds(10));
  }

  std::string Version() const {
    const auto lines = FindInLines(Output("--version"), "^version: (.*)");
    return lines.empty() ? "" : "llama.cpp " + lines[0][1];
  }

  void MakeRoom(const Room& room) {
    if (room == room_) return;
    const auto& [sequences, positions, tokens_at_once, use] = room;
    const bool is_for_cpu_odds = use == Use::kCpuOdds;
    room_ = {};
    EndEngineProcesses();
    server_.reset();
    version_ = Version();
    const Setup& setup = load_.setup;
    const bool on_cpu = setup.backend == "cpu" || is_for_cpu_odds;
    const int port = FreePort();
    std::vector<std::string> command = engine_.args;
    command.insert(command.begin(), Program());
    const auto add = [&](const char* flag, const auto& value) {
      command.insert(command.end(), {flag, Concat(value)});
    };
    add("--model", load_.model.folder);
    add("--host", "127.0.0.1");
    add("--port", port);
    add("--parallel", sequences);
    add("--ctx-size", sequences * ((positions + kSparePositions + 255) / 256 * 256));
    // It would lower a larger ubatch to that.
    add("--batch-size", std::max(tokens_at_once, UbatchIn(engine_.args)));
    if (use != Use::kServingAsUsual) add("--slot-prompt-similarity", "0.000001");
    add("--cache-type-k", CacheType(setup));
    add("--cache-type-v", CacheType(setup));
    add("--device", on_cpu ? "none" : setup.device);
    if (!HasArgument(engine_.args, kGpuLayers)) add("--gpu-layers", on_cpu ? 0 : 9999);
    if (setup.threads > 0) add("--threads", setup.threads);
    if (setup.threads > 0) add("--threads-batch", setup.threads);
    if (load_.draft_tokens > 0) {
      add("--spec-type", "draft-simple");
      add("--model-draft", load_.draft.folder);
      add("--spec-draft-n-max", load_.draft_tokens);
      add("--draft-p-min", 0);  // Or it would stop proposing when it is unsure.
      add("--device-draft", on_cpu ? "none" : setup.device);
      add("--gpu-layers-draft", on_cpu ? 0 : 9999);
      add("--cache-type-k-draft", CacheType(setup));
      add("--cache-type-v-draft", CacheType(setup));
    }
    add("--verbosity", 4);  // Below that, its log does not say where the layers are.
    const std::string key = RandomId();
    // As variables, since a version that lacks one then ignores it.
    std::map<std::string, std::string> variables = {{"LLAMA_API_KEY", key},
                                                    {"LLAMA_ARG_FIT", "off"}};
    if (use != Use::kServingAsUsual) variables["LLAMA_ARG_CACHE_RAM"] = "0";
    // To save a window or a recurrence, it would split each prompt into several passes.
    if (use == Use::kBatches || is_for_cpu_odds) variables["LLAMA_ARG_CTX_CHECKPOINTS"] = "0";
    if (is_for_cpu_odds) variables["LLAMA_ARG_REPACK"] = "0";  // It would copy the weights.
    server_ = std::make_unique<LoggedProcess>(command, variables, hear_server_);
    client_ = std::make_unique<HttpClient>(Concat("http://127.0.0.1:", port, "/v1"), key);
    server_->AwaitReady(*client_, engine_.start_seconds);
    const HttpReply models = client_->Get("/models");
    CheckReply(models, server_.get());
    facts_ = ReadingReplies([&] {
      return AskServer(*client_, kLlamaDialect, json::parse(models.body).at("data").at(0), load_);
    });
    if (!is_for_cpu_odds) ConfirmSetup(server_->Output());
    room_ = room;
  }

  void ConfirmSetup(const std::string& log) {
    const Setup& setup = load_.setup;
    const auto caches = FindInLines(log, R"(K \((\w+)\):.* V \((\w+)\):)");
    if (!caches.empty() &&
        (caches.back()[1] != CacheType(setup) || caches.back()[2] != CacheType(setup)))
      throw Error(Fault::kInternal, "llama-server keeps its cache in ", caches.back()[1],
                  ", and not in ", CacheType(setup), "; check the engine's args");
    flags_.clear();
    const auto flash = FindInLines(
        log,
        R"(flash_attn += (enabled|disabled)|Flash Attention was auto, set to (enabled|disabled))");
    if (!flash.empty())
      conditions_[col::kFlashAttn] = flash.back()[1] + flash.back()[2] == "enabled" ? 1 : 0;
    if (setup.backend == "cpu" && !UnusedInstructions(log).value_or("").empty())
      flags_.emplace_back(kMissingInstructionsFlag);
    if (setup.backend != "cpu") ConfirmPlacement(log);
  }

  void ConfirmPlacement(const std::string& log) {
    constexpr int64_t kLeastOffloadedRows = 32;
    const auto offloads = FindInLines(log, R"(offloaded (\d+)/(\d+) layers)");
    const bool has_all =
        std::ranges::all_of(offloads, [](const auto& line) { return line[1] == line[2]; });
    const bool keeps_cache_on_host =
        has_all ? !FindInLines(log, R"( (CPU|\w+_Host) KV buffer size)").empty()
                : HasArgument(engine_.args, " -nkvo --no-kv-offload ");
    if (offloads.empty() || offloads[0][1] == "0" || keeps_cache_on_host ||
        !(has_all || HasArgument(engine_.args, kGpuLayers)))
      throw Error(Fault::kInternal,
                  "llama-server's log does not show the whole model and its cache on ",
                  load_.setup.device,
                  ", nor the layers that --gpu-layers asks for; check the engine's args");
    const auto placed = Capture([&]() -> absl::StatusOr<std::optional<Ledger>> {
      return PlacedLedger(
          log, {load_.model.folder, absl::StrSplit(load_.setup.device, ','), engine_.args});
    });
    const bool is_split = placed.ok() && *placed && !(*placed)->places.empty();
    // With no ledger there is no verdict either way, and only arguments can have moved anything.
    if (placed.ok() ? !*placed || (is_split && load_.draft_tokens > 0) : !engine_.args.empty()) {
      flags_.emplace_back(kPartlyOnCpuFlag);
    } else if (is_split) {
      placed_ = LedgerText(**placed);
      if ((*placed)->GpuShare() < 1 && !HasArgument(engine_.args, " --no-op-offload "))
        facts_.moves_weights_from = kLeastOffloadedRows;
    }
  }

  const EngineDeclaration& engine_;
  LoggedProcess::Listener hear_server_;
  protocol::Load load_;
  Room room_;  // That the server was started with.
  Room room_for_batches_;
  std::unique_ptr<LoggedProcess> server_;
  std::unique_ptr<HttpClient> client_;
  ServerFacts facts_;
  std::string version_;
  std::vector<std::string> flags_;
  std::map<std::string, double> conditions_;
  bool expects_chats_ = false;
  std::unique_ptr<ServerApi> api_;
  std::string placed_;  // The ledger of a split model.
  std::optional<CpuOdds> cpu_odds_;
  std::optional<double> logit_error_;
  std::optional<double> perplexity_;
};

// But for those that its owner has fixed in its arguments, or listed anew.
void AddLlamasSettings(EngineDeclaration& engine) {
  const std::pair<EngineSetting, std::string_view> settings[] = {
      {{"flash_attn", {"on", "off"}, "--flash-attn"}, " -fa --flash-attn "},
      {{"ubatch", {"512", "64", "128", "256", "1024", "2048", "4096"}, "--ubatch-size"}, kUbatch},
      {{"gpu_layers", {}, "--gpu-layers", /*needs_gpu=*/true}, kGpuLayers},
      {{"cpu_experts", {}, "--n-cpu-moe", /*needs_gpu=*/true},
       " -cmoe --cpu-moe -ncmoe --n-cpu-moe "}};
  for (const auto& [setting, spellings] : settings) {
    if (!HasArgument(engine.args, spellings) &&
        std::ranges::count(engine.settings, setting.name, &EngineSetting::name) == 0)
      engine.settings.push_back(setting);
  }
}

void ReadLlama(const Value& entry, EngineDeclaration& engine) {
  // With one of these, a row would say one thing and the server do another.
  constexpr std::string_view kTaken =
      " -m --model -hf --hf-repo --host --port -t --threads -tb --threads-batch -c --ctx-size -np "
      "--parallel -b --batch-size -dev --device -ctk "
      "--cache-type-k -ctv --cache-type-v ";
  const Section keys = ReadSharedKeys(
      entry, {"devices", "start_seconds", "path", "args", "gpus", "api", "settings"}, engine);
  if (const auto list = keys.Find("args")) {
    std::vector<std::string> words = engine.args = ReadWords(*list);
    for (const EngineSetting& setting : engine.settings)
      words.insert(words.end(), setting.values.begin(), setting.values.end());
    for (const std::string& word : words) {
      if (HasArgument({word}, kTaken))
        list->Refuse("Ridgeline sets ", word, " for each case; remove it");
    }
  }
  AddLlamasSettings(engine);
  engine.traits = {.is_hosted = true,
                   .is_server = true,
                   .takes_gguf = true,
                   .places_itself = !engine.args.empty()};
}

}  // namespace

const EngineKind kLlamaKind = {"llama.cpp", ReadLlama, NewHosted<LlamaServer>};

}  // namespace ridgeline
