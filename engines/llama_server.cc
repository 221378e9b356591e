// The owner's llama-server, through its own API, whose timings leave out HTTP.

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <regex>

#include "common/system/paths.h"
#include "common/system/random_id.h"
#include "engines/group_meter.h"
#include "engines/guest.h"
#include "engines/server_process.h"
#include "engines/top_tokens.h"
#include "measure/keys.h"

namespace ridgeline {
namespace {

using nlohmann::json;

// The server makes one token beyond a decode's last step, and wants a position free after that.
constexpr int64_t kSparePositions = 2;

// The groups of each line that has a match.
std::vector<std::vector<std::string>> FindInLines(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  std::vector<std::vector<std::string>> found;
  for (const std::string_view whole : absl::StrSplit(text, '\n')) {
    const std::string line(whole.substr(0, 600));
    if (std::smatch groups; std::regex_search(line, groups, expression))
      found.emplace_back(groups.begin(), groups.end());
  }
  return found;
}

std::string CacheType(const Setup& setup) {
  constexpr std::array kInLlama = {"f32", "f16", "q8_0", "bf16"};
  return kInLlama.at(static_cast<size_t>(setup.formats().kv_type));
}

bool LacksInstructions(const std::string& log) {
  const auto lines = FindInLines(log, "system_info: .*");
  if (lines.empty()) return false;
  const auto lacks = [&](const char* name) {
    return !absl::StrContains(lines[0][0], Concat(" ", name, " = 1"));
  };
  return (__builtin_cpu_supports("avx2") && lacks("AVX2")) ||
         (__builtin_cpu_supports("avx512f") && lacks("AVX512"));
}

class LlamaServer : public Guest {
 public:
  LlamaServer(const EngineDeclaration& engine, const std::filesystem::path& scratch)
      : engine_(engine), log_(scratch / "llama-server.log") {}

  std::vector<Backend> Describe() override {
    using enum Precision;
    const std::vector precisions = {kFp32, kFp16, kBf16, kQ8_0, kQ4_0, kQ4KM};
    const std::string version = Version();
    std::vector<Backend> backends = {
        {.name = "cpu", .engine_version = version, .devices = {{.precisions = precisions}}}};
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

  protocol::Prepared Prepare(int64_t sequences, int64_t positions) override {
    room_for_batches_ = {
        sequences, positions,
        std::max(sequences * positions, kUsualBatch)};  // All prompts start at once.
    if (!server_) MakeRoom(room_for_batches_);
    // The file may have been replaced since the agent asked.
    return {version_, flags_};
  }

  std::optional<double> LogitError(const Work&, const RightLogits& reference) override {
    if (logit_error_) return logit_error_;
    if (room_.sequences == 0) MakeRoom(room_for_batches_);
    return logit_error_ = TopTokensError(reference, [&](std::span<const Token> prompt) {
             // After the first, each is one step on the cache of the last.
             const json reply = Complete({{"prompt", prompt},
                                          {"n_predict", 1},
                                          {"n_probs", 20},
                                          {"id_slot", 0},
                                          {"cache_prompt", true}});
             return ReadingReplies([&] {
               return ReadTopTokens(reply.at("completion_probabilities").at(0).at("top_logprobs"));
             });
           });
  }

  Run Start(const Work& work, std::vector<Token> tokens) override {
    MakeRoom(room_for_batches_);
    std::vector<std::vector<Token>> prompts;
    for (auto row = tokens.begin(); row != tokens.end(); row += work.prompt_end())
      prompts.emplace_back(row, row + work.prompt_end());
    // A request finds its slot by what that holds, and only neighbouring slots share a step.
    if (work.batch_size > 1 || ReusedTokens(work) > 0) {
      for (int64_t slot = 0; slot < work.batch_size; ++slot)
        Complete({{"prompt", prompts[slot]},
                  {"n_predict", 1},
                  {"id_slot", slot},
                  {"cache_prompt", true}});
    }
    return [this, work, prompts]() mutable {
      return ReadingReplies([&] { return RunOnce(work, prompts); });
    };
  }

  ServingTarget Serve(const Work& work) override {
    room_ = {};  // The last case may have left requests running.
    MakeRoom({work.batch_size, work.positions(), kUsualBatch});
    return {*client_, "/v1/completions", SamplingKeys(), server_.get()};
  }

 private:
  static constexpr int64_t kMostSlots = 256;
  static constexpr int64_t kUsualBatch = 2048;

  struct Room {
    int64_t sequences = 0;
    int64_t positions = 0;
    int64_t tokens_at_once = 0;

    bool operator==(const Room&) const = default;
  };

  // A decode starts from the prompt's last token, whose pass the server counts as the prompt's.
  static int64_t ReusedTokens(const Work& work) {
    return work.phase == Phase::kDecode ? work.prompt_end() - 1 : work.cached_tokens;
  }

  protocol::Ran RunOnce(const Work& work, std::vector<std::vector<Token>>& prompts) {
    const bool decodes = work.phase == Phase::kDecode;
    const int64_t reused = ReusedTokens(work);
    const int64_t predicted = decodes ? work.new_tokens + 1 : std::max<int64_t>(work.new_tokens, 1);
    if (work.cached_tokens > 0) {
      for (std::vector<Token>& prompt : prompts)
        prompt[reused] = static_cast<Token>((prompt[reused] + 1) % VocabOf(load_.model.shape));
    }
    json request = {{"prompt", prompts},
                    {"n_predict", predicted},
                    {"cache_prompt", reused > 0},
                    {"response_fields", {"timings", "id_slot"}}};
    if (work.batch_size == 1) request["id_slot"] = 0;
    const json reply = Complete(request);
    const json replies = reply.is_array() ? reply : json::array({reply});
    ConfirmCount("sequences", std::ssize(replies), work.batch_size);
    protocol::Ran ran;
    for (const json& one : replies) {
      const json& timings = one.at("timings");
      ConfirmCount("uncached prompt tokens", timings.at("prompt_n"), work.prompt_end() - reused);
      ConfirmCount("new tokens", timings.at("predicted_n"), predicted);
      if (one.at("id_slot") >= work.batch_size)
        throw Error(Fault::kInternal,
                    "llama-server spread the batch over slots that take no step together; give "
                    "this batch size a sweep of its own");
      ran.drafted_tokens += timings.value("draft_n", 0);
      ran.accepted_tokens += timings.value("draft_n_accepted", 0);
      // `predicted_ms` starts after the first token.
      const double prompt_ms = decodes ? 0 : timings.at("prompt_ms").get<double>();
      const double steps_ms = predicted > 1 ? timings.at("predicted_ms").get<double>() : 0;
      ran.seconds = std::max(ran.seconds, (prompt_ms + steps_ms) / 1e3);
    }
    return ran;
  }

  json SamplingKeys() const {
    json keys = {{"temperature", 0}, {"top_k", 1}, {"samplers", {"top_k"}}, {"ignore_eos", true}};
    // The server refuses its own answer if that ends within a character. With experts or a draft,
    // though, the tokens decide the work.
    if (!load_.model.has_placeholder_tokens && load_.draft_tokens == 0 &&
        load_.model.shape.layers > 0 && load_.model.shape.experts == 0)
      keys["logit_bias"] = json::array({json::array({"a", 1000})});
    return keys;
  }

  json Complete(json request) {
    request.update(SamplingKeys());
    const HttpReply reply = client_->Post("/completion", {&request, 1}).front();
    CheckReply(reply, server_.get());
    return ReadingReplies([&] { return json::parse(reply.body); });
  }

  std::string Program() const {
    if (engine_.path.empty()) return "llama-server";
    const std::filesystem::path path = std::filesystem::absolute(ExpandHome(engine_.path));
    return std::filesystem::is_directory(path) ? path / "llama-server" : path;
  }

  std::string Output(const char* flag) const {
    return LoggedProcess({Program(), flag}, {}, log_).Finish();
  }

  std::string Version() const {
    const auto lines = FindInLines(Output("--version"), "^version: (.*)");
    return lines.empty() ? "" : "llama.cpp " + lines[0][1];
  }

  void MakeRoom(const Room& room) {
    if (room == room_) return;
    const auto& [sequences, positions, tokens_at_once] = room;
    room_ = {};
    EndGuestProcesses();
    server_.reset();
    version_ = Version();
    const Setup& setup = load_.setup;
    const bool on_cpu = setup.backend == "cpu";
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
    add("--batch-size", tokens_at_once);
    add("--slot-prompt-similarity", "0.000001");
    add("--cache-type-k", CacheType(setup));
    add("--cache-type-v", CacheType(setup));
    add("--device", on_cpu ? "none" : setup.device);
    add("--gpu-layers", on_cpu ? 0 : 9999);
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
    server_ = std::make_unique<LoggedProcess>(
        command,
        std::map<std::string, std::string>{
            {"LLAMA_API_KEY", key}, {"LLAMA_ARG_CACHE_RAM", "0"}, {"LLAMA_ARG_FIT", "off"}},
        log_);
    client_ = std::make_unique<HttpClient>(Concat("http://127.0.0.1:", port), key);
    server_->AwaitReady(*client_, "/health", engine_.start_seconds);
    ConfirmSetup(server_->Output());
    room_ = room;
  }

  void ConfirmSetup(const std::string& log) {
    const Setup& setup = load_.setup;
    const auto offloads = FindInLines(log, R"(offloaded (\d+)/(\d+) layers)");
    const auto on_host = FindInLines(log, R"( (CPU|\w+_Host) KV buffer size)");
    if (setup.backend != "cpu" &&
        (offloads.empty() ||
         std::ranges::any_of(offloads, [](const auto& line) { return line[1] != line[2]; }) ||
         !on_host.empty()))
      throw Error(Fault::kInternal,
                  "llama-server's log does not show the whole model and its cache on ",
                  setup.device, "; check the engine's args");
    const auto caches = FindInLines(log, R"(K \((\w+)\):.* V \((\w+)\):)");
    if (!caches.empty() &&
        (caches.back()[1] != CacheType(setup) || caches.back()[2] != CacheType(setup)))
      throw Error(Fault::kInternal, "llama-server keeps its cache in ", caches.back()[1],
                  ", and not in ", CacheType(setup), "; check the engine's args");
    flags_.clear();
    if (setup.backend == "cpu" && LacksInstructions(log))
      flags_.emplace_back("missing-instructions");
    // These keep some weights on the CPU although every layer counts as offloaded.
    const auto has_flag = [&](const char* flag) {
      return std::ranges::count(engine_.args, flag) > 0;
    };
    if (setup.backend != "cpu" &&
        (std::ranges::any_of(
             std::array{"-ot", "--override-tensor", "-cmoe", "--cpu-moe", "-ncmoe", "--n-cpu-moe"},
             has_flag) ||
         Env("LLAMA_ARG_OVERRIDE_TENSOR") || Env("LLAMA_ARG_CPU_MOE") ||
         Env("LLAMA_ARG_N_CPU_MOE")))
      flags_.emplace_back(kPartlyOnCpuFlag);
  }

  const EngineDeclaration& engine_;
  std::filesystem::path log_;
  protocol::Load load_;
  Room room_;  // That the server was started with.
  Room room_for_batches_;
  std::unique_ptr<LoggedProcess> server_;
  std::unique_ptr<HttpClient> client_;
  std::string version_;
  std::vector<std::string> flags_;
  std::optional<double> logit_error_;
};

}  // namespace

std::unique_ptr<Guest> NewLlamaServer(const EngineDeclaration& engine,
                                      const std::filesystem::path& scratch) {
  return std::make_unique<LlamaServer>(engine, scratch);
}

}  // namespace ridgeline
