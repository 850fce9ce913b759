#include "policies/units.h"

#include <cstdint>
#include <limits>
#include <optional>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace forebay {
namespace {

constexpr std::string_view kPrefixes = "KMGTPE";

// `unit` is in upper case.
std::optional<uint64_t> BytesPer(absl::string_view unit) {
  if (unit.empty() || unit == "B") return 1;
  const size_t power = kPrefixes.find(unit.front());
  unit.remove_prefix(1);
  const bool decimal = unit == "B";
  const bool binary = unit.empty() || unit == "I" || unit == "IB";
  if (power == std::string_view::npos || !(decimal || binary)) return std::nullopt;
  uint64_t bytes = 1;
  for (size_t i = 0; i <= power; ++i) bytes *= decimal ? 1000 : 1024;
  return bytes;
}

absl::string_view ConsumeDigits(absl::string_view& text) {
  const absl::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

// 0.`digits` x `unit`, rounded down, with no floating point to lose the last bytes.
uint64_t FractionOf(uint64_t unit, absl::string_view digits) {
  uint64_t bytes = 0;
  for (; !digits.empty(); digits.remove_suffix(1)) {
    bytes = (bytes + unit * static_cast<uint64_t>(digits.back() - '0')) / 10;
  }
  return bytes;
}

}  // namespace

absl::StatusOr<size_t> ParseSize(std::string_view text) {
  const auto refuse = [&](const char* reason) {
    return Error(FOREBAY_INVALID_ARGUMENT, "\"%s\" %s", absl::CHexEscape(std::string(text)),
                 reason);
  };
  const std::string upper = absl::AsciiStrToUpper(std::string(text));
  absl::string_view rest = absl::StripAsciiWhitespace(upper);
  const absl::string_view whole = ConsumeDigits(rest);
  const absl::string_view fraction = absl::ConsumePrefix(&rest, ".") ? ConsumeDigits(rest) : "";
  const std::optional<uint64_t> unit = BytesPer(absl::StripLeadingAsciiWhitespace(rest));
  if (!unit || (whole.empty() && fraction.empty())) {
    return refuse("is not a size; write bytes, or a number with a unit, such as 512MiB or 1.5GB");
  }
  if (*unit == 1 && !fraction.empty()) {
    return refuse("is not a whole number of bytes; add a unit, such as MiB or GiB");
  }

  uint64_t count = 0;
  if (!whole.empty() && !absl::SimpleAtoi(whole, &count)) return refuse("is too large");
  const absl::uint128 bytes = absl::uint128(count) * *unit + FractionOf(*unit, fraction);
  if (bytes > std::numeric_limits<size_t>::max()) return refuse("is too large");
  return static_cast<size_t>(bytes);
}

std::string FormatSize(size_t bytes) {
  if (bytes < 1024) return absl::StrFormat("%d B", bytes);
  // From here on, two decimals would print as 1024.00.
  constexpr double kNextUnit = 1023.995;
  double count = static_cast<double>(bytes) / 1024;
  size_t power = 0;
  for (; count >= kNextUnit; ++power) count /= 1024;
  return absl::StrFormat("%.2f %ciB", count, kPrefixes[power]);
}

}  // namespace forebay
