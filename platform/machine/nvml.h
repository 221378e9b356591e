#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <thread>

namespace ridgeline {

// NVIDIA's management library, loaded at run time so that the agent runs without it. Thread-safe.
class Nvml {
 public:
  using Device = void*;

  static constexpr int kSuccess = 0;
  static constexpr int kInsufficientSize = 7;
  static constexpr int kNoSuchFunction = 13;

  // NotFound: it is not installed. Any other error gives the cause and the remedy.
  static absl::StatusOr<std::shared_ptr<const Nvml>> Open(const std::string& library);

  Nvml(const Nvml&) = delete;
  ~Nvml();

  // Returns NVML's code. The arguments must have exactly the function's types.
  template <typename... Arguments>
  int Call(const char* function, Arguments... arguments) const {
    void* const address = Find(function);
    if (address == nullptr) return kNoSuchFunction;
    return reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
  }

  // For a function whose last argument receives its answer. Nothing if it fails or is missing.
  template <typename Answer, typename... Arguments>
  std::optional<Answer> Get(const char* function, Arguments... arguments) const {
    Answer answer{};
    return Call(function, arguments..., &answer) == kSuccess ? std::optional(answer) : std::nullopt;
  }

  // For one that ends with a buffer and its size. Empty if it fails.
  template <typename... Arguments>
  std::string Text(const char* function, Arguments... arguments) const {
    constexpr unsigned kSize = 96;
    char text[kSize + 1] = {};
    return Call(function, arguments..., &text[0], kSize) == kSuccess ? text : "";
  }

 private:
  explicit Nvml(void* library) : library_(library) {}
  void* Find(const char* function) const;

  void* library_;
  bool started_ = false;
};

// Runs `call` on a thread of its own, and abandons that if it outlasts `timeout`: a wedged driver
// never returns. So `call` must own all that it uses.
template <typename Call>
auto WithinDeadline(absl::Duration timeout, Call call) -> std::optional<decltype(call())> {
  std::packaged_task<decltype(call())()> task(std::move(call));
  auto outcome = task.get_future();
  std::thread(std::move(task)).detach();
  if (outcome.wait_for(absl::ToChronoNanoseconds(timeout)) != std::future_status::ready) {
    return std::nullopt;
  }
  return outcome.get();
}

}  // namespace ridgeline
