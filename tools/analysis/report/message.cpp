#include "tools/analysis/report/message.h"

#include "absl/strings/match.h"
#include "policies/units.h"

// stats/out_of_memory.cpp and stats/shortage_cause.cpp write these words. Stored files have them
// too, so a new wording is added here, and does not replace the old.
namespace forebay::report {

bool BlamesAnOption(const std::string& message) {
  return BlamesTheLimit(message) || absl::StrContains(message, "is kept free for others");
}

bool BlamesTheLimit(const std::string& message) {
  return absl::StrContains(message, "Cause: the limit of");
}

bool BlamesOtherPools(const std::string& message) {
  return absl::StrContains(message, "Cause: other pools keep") ||
         absl::StrContains(message, "Cause: graphs keep") ||
         absl::StrContains(message, "Cause: a graph capture");
}

std::optional<uint64_t> HeldByOthers(const std::string& message) {
  const size_t end = message.find(" with other processes and libraries");
  const size_t comma = end == std::string::npos ? end : message.rfind(',', end);
  if (comma == std::string::npos) return std::nullopt;
  std::string size = message.substr(comma + 1, end - comma - 1);
  std::erase(size, ' ');
  const absl::StatusOr<size_t> bytes = ParseSize(size);
  return bytes.ok() ? std::optional<uint64_t>(*bytes) : std::nullopt;
}

std::string CauseIn(const std::string& message) {
  const size_t cause = message.rfind("Cause: ");
  return cause == std::string::npos ? message
                                    : message.substr(cause, message.find('\n', cause) - cause);
}

}  // namespace forebay::report
