#include "tools/analysis/report/trend.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace forebay::report {
namespace {

// What happens once or twice, such as making an optimizer's state, is no trend.
constexpr size_t kFewestRises = 3;
// Changes within this factor of each other are taken to have one source.
constexpr uint64_t kSameMagnitude = 16;
// What has been quiet for so many of its pauses has stopped.
constexpr size_t kQuietPauses = 3;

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
  return last - latest < kQuietPauses * gaps[gaps.size() / 2] && risen > 4 * fallen;
}

// The largest jump is left out, since it may be one that is not repeated.
uint64_t RepeatedJump(std::span<const uint64_t> values) {
  uint64_t highest = values.front();
  uint64_t largest = 0;
  uint64_t second = 0;
  for (const uint64_t value : values) {
    if (value <= highest) continue;
    const uint64_t jump = value - std::exchange(highest, value);
    second = std::max(second, std::min(largest, jump));
    largest = std::max(largest, jump);
  }
  return second;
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
      return Trend{from, std::min(risen - fallen, values.back() - values[from]),
                   RepeatedJump(values.subspan(from))};
    }
    std::erase_if(changes, [&](const Change& change) { return change.bytes >= least; });
  }
  return std::nullopt;
}

// Such a rise shows in the lows of groups of values.
std::optional<Trend> TrendThroughNoise(std::span<const uint64_t> values) {
  if (const std::optional<Trend> trend = FindTrend(values)) return trend;
  for (const size_t groups : {24, 8}) {
    const size_t stride = values.size() / groups;
    if (stride < 2) continue;
    std::vector<uint64_t> lows;
    for (size_t i = values.size() % groups; i < values.size(); i += stride) {
      lows.push_back(std::ranges::min(values.subspan(i, stride)));
    }
    // So few values may rise by chance, unless they do from the start.
    if (const std::optional<Trend> trend = FindTrend(lows); trend && trend->from <= groups / 4) {
      return Trend{trend->from * stride, trend->bytes};
    }
  }
  return std::nullopt;
}

std::optional<size_t> FindPlateau(std::span<const uint64_t> values) {
  size_t latest = 0;
  size_t longest_pause = 1;
  for (size_t i = 1; i < values.size(); ++i) {
    if (values[i] == values[i - 1]) continue;
    if (latest > 0) longest_pause = std::max(longest_pause, i - latest);
    latest = i;
  }
  const bool has_stopped = values.size() > latest + kQuietPauses * longest_pause;
  return has_stopped && FindTrend(values.first(latest + 1)) ? std::optional(latest) : std::nullopt;
}

}  // namespace forebay::report
