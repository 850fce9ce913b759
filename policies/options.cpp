#include "policies/options.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <limits>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "device/address.h"
#include "policies/spelling.h"
#include "policies/units.h"

namespace forebay {
namespace {

// The table's "allowed values". Each parses a value, and says in words what it accepts.

std::string FormatBound(size_t bytes) {
  return bytes != 0 && bytes % kGiB == 0 ? absl::StrCat(bytes / kGiB, " GiB") : FormatSize(bytes);
}

class Size {
 public:
  explicit Size(size_t min, size_t max = kUnbounded) : min_(min), max_(max) {}

  std::optional<size_t> Parse(const std::string& text) const {
    const absl::StatusOr<size_t> bytes = ParseSize(text);
    if (!bytes.ok() || *bytes < min_ || *bytes > max_) return std::nullopt;
    return *bytes;
  }
  std::string Describe() const { return absl::StrCat("a size ", DescribeRange()); }
  std::string DescribeRange() const {
    if (max_ == kUnbounded) return absl::StrCat("from ", FormatBound(min_), " to below 16 EiB");
    return absl::StrCat("from ", FormatBound(min_), " to ", FormatBound(max_));
  }

 private:
  static constexpr size_t kUnbounded = std::numeric_limits<size_t>::max();
  size_t min_;
  size_t max_;
};

// A share may be 0% only if the size may be 0.
class SizeOrShare {
 public:
  SizeOrShare(size_t min_bytes, uint64_t max_percent)
      : size_(min_bytes), may_be_zero_(min_bytes == 0), max_percent_(max_percent) {}

  std::optional<Portion> Parse(const std::string& text) const {
    if (const std::optional<size_t> bytes = size_.Parse(text)) {
      return absl::ascii_isalpha(text.back()) ? Portion::Bytes(*bytes) : Portion::Number(*bytes);
    }
    const std::optional<Portion> share = ParseShare(text);
    if (!share || share->amount() > max_percent_ * Portion::kPartsPerPercent) return std::nullopt;
    return share->amount() > 0 || may_be_zero_ ? share : std::nullopt;
  }
  std::string Describe() const {
    return absl::StrCat(size_.Describe(), ", or a share ",
                        may_be_zero_ ? "from 0% to " : "above 0% and up to ", max_percent_, "%");
  }

 private:
  Size size_;
  bool may_be_zero_;
  uint64_t max_percent_;
};

class PowerOfTwo {
 public:
  PowerOfTwo(size_t min, size_t max) : size_(min, max) {}

  std::optional<size_t> Parse(const std::string& text) const {
    const std::optional<size_t> bytes = size_.Parse(text);
    return bytes && std::has_single_bit(*bytes) ? bytes : std::nullopt;
  }
  std::string Describe() const { return absl::StrCat("a power of two ", size_.DescribeRange()); }

 private:
  Size size_;
};

// 0 stands for auto.
class PageSize {
 public:
  std::optional<size_t> Parse(const std::string& text) const {
    return absl::EqualsIgnoreCase(text, "auto") ? 0 : size_.Parse(text);
  }
  std::string Describe() const { return absl::StrCat("auto, or ", size_.Describe()); }

 private:
  Size size_{4 * kKiB, kGiB};
};

class Count {
 public:
  Count(size_t min, size_t max) : min_(min), max_(max) {}

  std::optional<size_t> Parse(const std::string& text) const {
    size_t count = 0;
    if (!absl::SimpleAtoi(text, &count) || count < min_ || count > max_) return std::nullopt;
    return count;
  }
  std::string Describe() const { return absl::StrCat("a whole number from ", min_, " to ", max_); }

 private:
  size_t min_;
  size_t max_;
};

class Number {
 public:
  Number(double min, double max) : min_(min), max_(max) {}

  std::optional<double> Parse(const std::string& text) const {
    double number = 0;
    if (absl::SimpleAtod(text, &number) && min_ <= number && number <= max_) return number;
    return std::nullopt;
  }
  std::string Describe() const { return absl::StrCat("a number from ", min_, " to ", max_); }

 private:
  double min_;
  double max_;
};

class Share {
 public:
  static std::optional<double> Parse(const std::string& text) {
    const std::optional<double> share = Number(0, 1).Parse(text);
    return share == 0 ? std::nullopt : share;
  }
  static std::string Describe() { return "a number above 0, up to 1"; }
};

class Path {
 public:
  static std::optional<std::string> Parse(const std::string& text) {
    if (text.empty() || text.size() > kMostBytes || absl::StrContains(text, '\0')) return {};
    return text;
  }
  static std::string Describe() { return "a path with no comma"; }

 private:
  static constexpr size_t kMostBytes = 4000;
};

class Choice {
 public:
  template <class... Names>
  explicit Choice(const Names&... names) : names_{names...} {}

  // The index of the name.
  std::optional<size_t> Parse(const std::string& text) const {
    const auto found = std::ranges::find(names_, absl::AsciiStrToLower(text));
    if (found == names_.end()) return std::nullopt;
    return found - names_.begin();
  }
  std::string Describe() const {
    return absl::StrCat(absl::StrJoin(names_.begin(), names_.end() - 1, ", "), " or ",
                        names_.back());
  }

 private:
  std::vector<std::string> names_;
};

struct Assignment {
  std::string name;
  std::string value;
};

template <class T, class Allowed>
absl::Status Assign(const Assignment& item, const Allowed& allowed, std::string_view default_value,
                    std::optional<T>& member) {
  // Lets a later source of options take back an earlier one's limit.
  const bool off_by_default = default_value == "none" || default_value == "never";
  if (off_by_default && absl::AsciiStrToLower(item.value) == default_value) {
    member.reset();
    return absl::OkStatus();
  }
  if (const auto parsed = allowed.Parse(item.value)) {
    member = static_cast<T>(*parsed);
    return absl::OkStatus();
  }
  if constexpr (std::is_same_v<T, bool>) {
    if (bool flag = false; absl::SimpleAtob(item.value, &flag)) {
      member = flag;
      return absl::OkStatus();
    }
  }
  return Error(FOREBAY_BAD_OPTION, "option %s must be %s, not \"%s\"", item.name,
               allowed.Describe(), absl::CHexEscape(item.value));
}

absl::Status Apply(const Assignment& item, Options& options) {
#define FOREBAY_APPLY(option, type, allowed, default_value, meaning) \
  if (item.name == #option) return Assign(item, allowed, default_value, options.option);
  FOREBAY_OPTIONS(FOREBAY_APPLY)
#undef FOREBAY_APPLY

#define FOREBAY_NAME(option, ...) #option,
  const std::string names[] = {FOREBAY_OPTIONS(FOREBAY_NAME)};
#undef FOREBAY_NAME
  const std::optional<std::string> near = NearName(item.name, names);
  return Error(FOREBAY_BAD_OPTION, "unknown option \"%s\"; %s", absl::CHexEscape(item.name),
               near ? absl::StrCat("did you mean ", *near, "?")
                    : "`forebay config --help` lists the options");
}

bool IsShare(const std::optional<Portion>& option) { return option && option->is_share(); }
bool IsShare(const auto& /*option*/) { return false; }

}  // namespace

absl::StatusOr<Options> ParseOptions(std::string_view text, Options base) {
  const absl::string_view list(text.data(), text.size());
  for (const absl::string_view item : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    const size_t equals = item.find('=');
    if (equals == absl::string_view::npos) {
      return Error(FOREBAY_BAD_OPTION, "\"%s\" is not an option; write name=value,name=value",
                   absl::CHexEscape(absl::StripAsciiWhitespace(item)));
    }
    const Assignment assignment{
        .name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(item.substr(0, equals))),
        .value = std::string(absl::StripAsciiWhitespace(item.substr(equals + 1)))};
    FOREBAY_RETURN_IF_ERROR(Apply(assignment, base));
  }
  return base;
}

Options WithDefaults(Options options, const Options& defaults) {
#define FOREBAY_DEFAULT(option, ...) \
  if (!options.option) options.option = defaults.option;
  FOREBAY_OPTIONS(FOREBAY_DEFAULT)
#undef FOREBAY_DEFAULT
  return options;
}

bool HasShares(const Options& options) {
#define FOREBAY_IS_SHARE(option, ...) IsShare(options.option),
  return std::ranges::any_of(std::array{FOREBAY_OPTIONS(FOREBAY_IS_SHARE)}, std::identity());
#undef FOREBAY_IS_SHARE
}

std::vector<OptionDescription> DescribeOptions() {
#define FOREBAY_DESCRIBE(option, type, allowed, default_value, meaning) \
  {#option, (allowed).Describe(), default_value, meaning},
  return {FOREBAY_OPTIONS(FOREBAY_DESCRIBE)};
#undef FOREBAY_DESCRIBE
}

}  // namespace forebay
