#include "tools/analysis/message.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "policies/units.h"

// stats/out_of_memory.cpp and stats/shortage_cause.cpp write these words. Stored files have them
// too, so a new wording is added here, and does not replace the old.
namespace forebay {
namespace {

// As it is printed, and so rounded to two decimals. Empty if the message has no such line.
std::string SizeAfter(const std::string& label, const std::string& message) {
  const size_t line = message.rfind("\n  " + label);
  if (line == std::string::npos) return "";
  const std::string rest = message.substr(line + 3 + label.size());
  return rest.substr(0, rest.find('B') + 1);
}

}  // namespace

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

bool BlamesSomethingElse(const std::string& message) {
  return absl::StrContains(message, "Cause: ") && !absl::StrContains(message, "Cause: size") &&
         !absl::StrContains(message, "Cause: fragmentation");
}

bool IsOfANamedPool(const std::string& message) {
  const std::string first_line = message.substr(0, message.find('\n'));
  const auto is_default = [&](const char* name) {
    return first_line.ends_with(absl::StrCat(" in pool \"", name, "\""));
  };
  return absl::StrContains(first_line, " in pool \"") &&
         std::ranges::none_of(std::array{"default", "pinned", "managed"}, is_default);
}

uint64_t LiveElsewhere(const std::string& message) {
  return ParseSize(SizeAfter("Not on the device: ", message)).value_or(0);
}

uint64_t AgreeWithMessage(uint64_t shortfall_bytes, const std::string& message) {
  const std::string stated = SizeAfter("Shortfall: at least ", message);
  // The first release had neither line. Beside the second, no shortfall means that there was none.
  if (stated.empty()) return LiveElsewhere(message) > 0 ? 0 : shortfall_bytes;
  if (stated == FormatSize(shortfall_bytes)) return shortfall_bytes;
  return ParseSize(stated).value_or(shortfall_bytes);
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

}  // namespace forebay
