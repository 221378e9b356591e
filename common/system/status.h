#pragma once

#include <absl/status/status.h>

#include <exception>
#include <string_view>
#include <type_traits>
#include <utility>

#define RETURN_IF_ERROR(expression)                                         \
  do {                                                                      \
    if (absl::Status status_of_call = (expression); !status_of_call.ok()) { \
      return status_of_call;                                                \
    }                                                                       \
  } while (false)

#define RIDGELINE_PASTE_NOW(a, b) a##b
#define RIDGELINE_PASTE(a, b) RIDGELINE_PASTE_NOW(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define RIDGELINE_ASSIGN_VIA(holder, target, expression) \
  auto holder = (expression);                            \
  if (!holder.ok()) return holder.status();              \
  target = *std::move(holder)
// NOLINTEND(bugprone-macro-parentheses)
#define ASSIGN_OR_RETURN(target, expression) \
  RIDGELINE_ASSIGN_VIA(RIDGELINE_PASTE(value_on_line_, __LINE__), target, expression)

namespace ridgeline {

// The exit statuses of both programs.
inline constexpr int kExitFailure = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitUndecided = 3;
inline constexpr int kExitInterrupted = 130;

// Prints an error, if there is one, and gives the exit status for it.
int ExitWith(const absl::Status& status);

// An error for a check that neither passed nor surely failed.
absl::Status UndecidedError(std::string_view message);

// Puts "`context`: " before an error's message.
absl::Status WithContext(const absl::Status& status, std::string_view context);

absl::Status ToStatus(const std::exception& error);

// Calls code that throws, such as the libraries under runner/ and std::filesystem. `call` returns
// absl::Status or absl::StatusOr.
template <typename Call>
std::invoke_result_t<Call> Capture(const Call& call) {
  try {
    return call();
  } catch (const std::exception& error) {
    return ToStatus(error);
  }
}

}  // namespace ridgeline
