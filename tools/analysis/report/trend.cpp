#include "tools/analysis/report/trend.h"

#include <algorithm>
#include <vector>

namespace forebay::report {
namespace {

// What happens once or twice, such as making an optimizer's state, is no trend.
constexpr size_t kFewestRises = 3;
// Changes within this factor of each other are taken to have one source.
constexpr uint64_t kSameMagnitude = 16;

struct Change {
  size_t index = 0;
  uint64_t bytes = 0;
  bool rises = false;
};

// Whether the changes of at least `least` bytes go on to the end, and mostly go up.
bool KeepsRising(const std::vector<Change>& changes, uint64_t least, size_t from, size_t last) {
  std::vector<size_t> gaps;
  size_t latest = from;
  double risen = 0;
  double fallen = 0;
  for (const Change& change : changes) {
    if (change.bytes < least) continue;
    (change.rises ? risen : fallen) += static_cast<double>(change.bytes);
    if (!change.rises) continue;
    gaps.push_back(change.index - latest);
    latest = change.index;
  }
  // A very large leak ends the job before there is a third rise.
  const bool rose_each_time = from == 0 && gaps.size() == last && last >= 2;
  if (gaps.size() < kFewestRises && !rose_each_time) return false;
  std::ranges::sort(gaps);
  // A cache that has filled up has been quiet for several of its usual pauses.
  return last - latest < 3 * gaps[gaps.size() / 2] && risen > 4 * fallen;
}

}  // namespace

std::optional<Trend> FindTrend(std::span<const uint64_t> values) {
  if (values.empty() || values.back() < std::ranges::max(values)) return std::nullopt;
  size_t from = 0;
  for (size_t i = 1; i < values.size(); ++i) {
    if (values[i] <= values[from]) from = i;
  }
  std::vector<Change> changes;
  for (size_t i = from + 1; i < values.size(); ++i) {
    const auto [low, high] = std::minmax(values[i - 1], values[i]);
    if (low != high) changes.push_back({i, high - low, values[i] == high});
  }
  // Large jumps that stopped must not pass for part of a small leak that goes on.
  while (!changes.empty()) {
    const uint64_t least = std::ranges::max(changes, {}, &Change::bytes).bytes / kSameMagnitude;
    if (KeepsRising(changes, least, from, values.size() - 1)) {
      uint64_t risen = 0;
      uint64_t fallen = 0;
      for (const Change& change : changes) (change.rises ? risen : fallen) += change.bytes;
      if (risen <= fallen) return std::nullopt;
      return Trend{from, std::min(risen - fallen, values.back() - values[from])};
    }
    std::erase_if(changes, [&](const Change& change) { return change.bytes >= least; });
  }
  return std::nullopt;
}

}  // namespace forebay::report
