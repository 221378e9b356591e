#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <functional>
#include <optional>

#include "engines/support/top_tokens.h"

namespace ridgeline {

// A server's likeliest next tokens after several beginnings of one text. Those that it gives on the
// CPU check a GPU, where the model has no reference pass.
class CpuOdds {
 public:
  // Gives llama.cpp's list of the likeliest tokens after a prompt, with that many entries.
  using Ask = std::function<nlohmann::json(std::span<const Token> prompt, int64_t count)>;

  // The odds are kept in that file, whose name must stand for the model and the engine.
  explicit CpuOdds(std::filesystem::path file);

  bool are_known() const { return !odds_.empty(); }
  // Does nothing if the text is too short.
  void Take(const std::vector<Token>& text, const Ask& on_cpu);
  // They must be known.
  double ErrorOf(const Ask& on_gpu) const;

 private:
  std::filesystem::path file_;
  std::vector<Token> text_;
  std::vector<std::vector<TopToken>> odds_;
};

}  // namespace ridgeline
