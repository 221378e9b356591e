#include "engines/support/ollama_models.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include "common/system/status.h"
#include "engines/support/server_facts.h"
#include "model/headers/inventory.h"

namespace ridgeline {
namespace {

using nlohmann::json;

// The agent itself asks, so it must not wait for ever.
json AskOllama(HttpClient& client, const std::string& path, const std::string& body,
               const std::stop_token& stop) {
  constexpr int64_t kLongestAsTokens = 16 << 10;  // A vocabulary may come along.
  std::optional<HttpReply> reply;
  client.Send("/.." + path, body, kLongestAsTokens, 0,
              [&](HttpReply given) { reply = std::move(given); });
  for (const absl::Time end = absl::Now() + absl::Minutes(1);
       !reply && !stop.stop_requested() && absl::Now() < end;)
    client.Advance(0.1);
  client.Abandon();
  if (json answer = JsonIn(reply.value_or(HttpReply())); answer.is_object()) return answer;
  throw Error(Fault::kInternal, "Ollama gives no answer at ", path,
              reply && reply->status > 0 ? Concat(" but the status ", reply->status) : "",
              "; check that it runs at its url");
}

// Ollama has no name for some types. Those share what the others leave of the file.
bool SizeTensors(const json& listed, double file_bytes, Gguf& gguf) {
  constexpr double kHeaderBytesForAToken = 36;
  std::map<std::string, double> unsized;
  double unsized_numbers = 0;
  for (const json& entry : listed) {
    StoredTensor tensor{.name = entry.at("name"), .dtype = entry.at("type")};
    double numbers = 1;
    for (const json& dim : entry.at("shape"))
      numbers *= static_cast<double>(*tensor.dims.insert(tensor.dims.begin(), dim.get<int64_t>()));
    if (tensor.dims.empty() || std::ranges::min(tensor.dims) < 1 || numbers > 1e13)
      throw Error(Fault::kInvalid, "Ollama lists a tensor of no possible shape");
    tensor.bytes = std::llround(numbers * BytesPerNumberIn(tensor.dtype));
    file_bytes -=
        tensor.bytes +
        (tensor.name == "token_embd.weight" ? kHeaderBytesForAToken * tensor.dims.front() : 0);
    if (tensor.bytes == 0) unsized_numbers += unsized[tensor.name] = numbers;
    gguf.tensors[tensor.name] = std::move(tensor);
  }
  const double each = file_bytes / unsized_numbers;
  if (!unsized.empty() && !(each > 0.1 && each < 1.1))
    throw Error(Fault::kUnsupported, "Ollama does not say in which types it holds these weights");
  for (const auto& [name, numbers] : unsized)
    gguf.tensors[name].bytes = std::llround(numbers * each);
  return unsized.empty();
}

json ShownByOllama(HttpClient& client, const std::string& name, const std::stop_token& stop) {
  const auto show = [&](bool verbose) {
    return AskOllama(client, "/api/show", json{{"model", name}, {"verbose", verbose}}.dump(), stop);
  };
  json shown = show(false);
  // Only a verbose answer has the lists with a value for each layer.
  for (const json keys = At(shown, "/model_info"); const auto& [key, value] : keys.items()) {
    if (value.empty() && !key.starts_with("tokenizer.") && !key.starts_with("general."))
      return show(true);
  }
  return shown;
}

}  // namespace

json ListedInOllama(HttpClient& client, const std::string& name, const std::stop_token& stop) {
  std::vector<std::string> names;
  bool is_in_cloud = name.ends_with("-cloud") || name.ends_with(":cloud");
  for (const json& model : At(AskOllama(client, "/api/tags", "", stop), "/models")) {
    if (!At(model, "/name").is_string()) continue;
    const std::string& own = names.emplace_back(model["name"]);
    if (!absl::EqualsIgnoreCase(own, name) && !absl::EqualsIgnoreCase(own, name + ":latest"))
      continue;
    is_in_cloud = is_in_cloud || model.contains("remote_host") || model.contains("remote_model");
    if (!is_in_cloud) return model;
  }
  if (is_in_cloud)
    throw Error(Fault::kUnsupported, name,
                " runs in Ollama's cloud, and on no device of yours; name a local model");
  names.resize(std::min<size_t>(names.size(), 8));
  throw Error(Fault::kInvalid, "Ollama has no model ", name, "; get it with `ollama pull`",
              names.empty() ? "" : ", or name one such as ", absl::StrJoin(names, ", "));
}

EnginesOwnModel LookUpInOllama(HttpClient& client, const std::string& name,
                               const std::stop_token& stop) {
  const json listed = ListedInOllama(client, name, stop);
  EnginesOwnModel model{listed["name"], VersionAt(listed, "/digest").substr(0, 16)};
  json shown = ShownByOllama(client, model.name, stop);
  model.ledger = Capture([&]() -> absl::StatusOr<Ledger> {
    Gguf gguf{std::move(shown.at("model_info"))};
    const bool is_exact =
        SizeTensors(shown.at("tensors"), CountAt(listed, "/size").value_or(0), gguf);
    model.label = LabelOf(gguf);
    Ledger ledger = LedgerOf(InventoryOf(gguf, model.name));
    if (!is_exact) ledger.basis = CostBasis::kEstimate;
    return ledger;
  });
  return model;
}

}  // namespace ridgeline
