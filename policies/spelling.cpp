#include "policies/spelling.h"

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <tuple>
#include <utility>
#include <vector>

namespace forebay {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replace = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replace, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

const std::string& NearestName(std::string_view typed, std::span<const std::string> names) {
  // By edits alone, an abbreviation of a long name is nearer to any short name.
  constexpr size_t kShortestAbbreviation = 3;
  constexpr size_t kNowhere = std::string::npos;
  const auto rank = [&](const std::string& name) {
    const size_t edits = EditDistance(typed, name);
    const size_t position = typed.size() < kShortestAbbreviation ? kNowhere : name.find(typed);
    return std::tuple(position == kNowhere ? edits : std::min<size_t>(edits, 1), position, edits);
  };
  return *std::ranges::min_element(names, {}, rank);
}

}  // namespace forebay
