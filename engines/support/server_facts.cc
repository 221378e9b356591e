#include "engines/support/server_facts.h"

#include <numeric>

#include "common/text/text.h"
#include "model/formats/gguf.h"
#include "model/formats/gguf_names.h"
#include "model/recipes.h"
#include "model/text/prompts.h"

namespace ridgeline {
namespace {

using nlohmann::json;

std::vector<Token> Tokenize(HttpClient& client, const json& model, int64_t vocab) {
  const json request = {{"model", At(model, "/id")},
                        {"content", QualityText()},
                        {"prompt", QualityText()},
                        {"add_special_tokens", false}};
  std::vector<Token> tokens;
  const json answer = JsonIn(client.Post("/../tokenize", {&request, 1}, 1).front());
  for (const json& token : At(answer, "/tokens")) {
    if (!token.is_number_unsigned() || token >= vocab) return {};
    tokens.push_back(token);
  }
  return tokens;
}

const Architecture& ShapeOf(const protocol::Load& request) {
  return request.model.shape.layers > 0 ? request.model.shape : request.named_shape;
}

// The least and the most, since a file may hold a tied head twice.
std::optional<std::pair<double, double>> ParametersOf(const protocol::Load& request) {
  const Architecture& shape = ShapeOf(request);
  if (shape.layers > 0) {
    const double parameters = static_cast<double>(Parameters(shape));
    return std::pair(parameters, parameters + (shape.tied_head ? shape.vocab * shape.width : 0));
  }
  if (!IsGguf(request.model.folder)) return std::nullopt;
  double parameters = 0;
  for (const auto& [name, tensor] : ReadGgufWithoutTokens(request.model.folder).tensors)
    parameters += std::reduce(tensor.dims.begin(), tensor.dims.end(), 1.0, std::multiplies());
  return std::pair(parameters, parameters);
}

// The least and the most bits that a weight takes in the mean.
std::pair<double, double> BitsOf(const protocol::Load& request) {
  const Architecture& shape = ShapeOf(request);
  const Precision precision = request.setup.precision;
  const std::optional<Recipe> recipe = RecipeOf(precision);
  if (recipe && shape.layers > 0) {
    double bytes = 0;
    ForEachTensor(shape, [&](const TensorId& id) {
      bytes += EncodedBytes(EncodingIn(*recipe, shape, id), SizeOf(shape, id).numbers());
    });
    const double bits = 8 * bytes / Parameters(shape);
    return {bits / 1.06, bits * 1.06};
  }
  switch (precision) {
    case Precision::kFp32:
    case Precision::kTf32:
      return {30, 33};
    case Precision::kFp16:
    case Precision::kBf16:
      return {15, 24};
    case Precision::kInt8:
    case Precision::kQ8_0:
      return {8, 12};
    case Precision::kQ4_0:
    case Precision::kQ4KM:
      break;
  }
  return {4.4, 6.5};
}

}  // namespace

int64_t TokensToAskFor(const Work& work) {
  return work.phase == Phase::kDecode ? work.new_tokens + 1 : std::max<int64_t>(work.new_tokens, 1);
}

json JsonIn(const HttpReply& reply) {
  const json parsed = json::parse(reply.body, nullptr, /*allow_exceptions=*/false);
  return reply.status == 200 && !parsed.is_discarded() ? parsed : json();
}

json At(const json& answer, const char* path) {
  const json::json_pointer pointer(path);
  return answer.contains(pointer) ? answer[pointer] : json();
}

std::optional<int64_t> CountAt(const json& answer, const char* path) {
  const json count = At(answer, path);
  return count.is_number_integer() && count.get<int64_t>() > 0 ? std::optional(count.get<int64_t>())
                                                               : std::nullopt;
}

std::string VersionAt(const json& answer, const char* path) {
  const json version = At(answer, path);
  return version.is_string() ? version.get<std::string>().substr(0, 100) : "";
}

ServerFacts AskServer(HttpClient& client, const ServerDialect& dialect, const json& model,
                      const protocol::Load& request) {
  ServerFacts facts{.is_llama_server = &dialect == &kLlamaDialect,
                    .spare_positions = dialect.spare_positions,
                    .context = CountAt(model, "/max_model_len"),
                    .parameters = CountAt(model, "/meta/n_params"),
                    .weight_bytes = CountAt(model, "/meta/size")};
  if (dialect.ask != nullptr) dialect.ask(client, model.value("id", ""), facts);

  const std::optional<int64_t> vocab = CountAt(model, "/meta/n_vocab");
  KnownVocabulary& vocabulary = facts.vocabulary;
  if (dialect.has_tokenizer && !request.model.has_placeholder_tokens)
    vocabulary.text =
        Tokenize(client, model, std::min(vocab.value_or(kLargestShape.vocab), kLargestShape.vocab));
  if (!vocabulary.text.empty()) vocabulary.size = std::ranges::max(vocabulary.text) + 1;
  if (vocab) vocabulary.size = std::min(*vocab, kLargestShape.vocab);
  return facts;
}

void ServerFacts::Admit(const Work& work) const {
  if (slots && !TraitsOf(work.phase).needs_server && work.batch_size > *slots)
    throw Error(Fault::kUnsupported, "the server has ", Counted(*slots, "slot"), ", so a batch of ",
                work.batch_size, " would queue; give it more, or use serve");
  AdmitRequest(work.positions() - work.new_tokens, TokensToAskFor(work));
}

void ServerFacts::AdmitRequest(int64_t prompt_tokens, int64_t new_tokens) const {
  if (const int64_t needed = prompt_tokens + std::max(new_tokens, spare_positions + 1);
      context && needed > *context)
    throw Error(Fault::kUnsupported, "a request needs ", needed,
                " positions, and the server's context has ", *context,
                "; give it more, or shorten the case");
}

void ServerFacts::ConfirmModel(const protocol::Load& request) const {
  if (!parameters) return;
  const auto millions = [](double count) { return ThreeDigits(count / 1e6) + " million"; };
  const auto expected = ParametersOf(request);
  if (expected && (*parameters < 0.99 * expected->first || *parameters > 1.01 * expected->second))
    throw Error(Fault::kInvalid, "the server holds a model of ", millions(*parameters),
                " parameters, and the one that is declared has ", millions(expected->first),
                "; correct `model` in the engines file");
  if (!weight_bytes) return;
  if (IsGguf(request.model.folder) && request.as_stored) {
    double declared = 0;
    for (const auto& [name, tensor] : ReadGgufWithoutTokens(request.model.folder).tensors)
      declared += static_cast<double>(tensor.bytes);
    const double share = *weight_bytes / declared;  // It may leave out some that it has no use for.
    if (share < 0.9 || share > 1.1)
      throw Error(Fault::kInvalid, "the server's weights take ", HumanBytes(*weight_bytes),
                  ", and those of the file that is declared ", HumanBytes(declared),
                  "; correct `model` in the engines file");
  }
  if (request.as_stored) return;
  const double bits = 8.0 * *weight_bytes / *parameters;
  if (const auto [least, most] = BitsOf(request); bits < least || bits > most)
    throw Error(Fault::kInvalid, "the server's weights take ", ThreeDigits(bits),
                " bits each, and in ", Name(request.setup.precision), " they would take ",
                ThreeDigits(least), " to ", ThreeDigits(most),
                "; correct `model` or `precision` in the engines file");
}

json ServerFacts::Keys() const {
  if (!is_llama_server) return json::object();
  // It parses its own answer as a chat's, and gives 500 if that is not UTF-8. This parser takes
  // anything, so the model's tokens need no bias.
  return {{"chat_parser", R"({"parsers": [{"type": "epsilon"}], "rules": {}, "root": 0})"}};
}

}  // namespace ridgeline
