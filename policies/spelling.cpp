#include "policies/spelling.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <numeric>
#include <tuple>
#include <utility>
#include <vector>

namespace forebay {
namespace {

// Swapping two neighbours is one edit, or "hlep" would be as near to "keep" as to "help".
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above;
  for (size_t i = 1; i <= a.size(); ++i) {
    const std::vector<size_t> two_above = std::exchange(above, row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      row[j] = std::min({replace, above[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

// Where `part` begins a word of `whole`, or npos. Fewer than three letters would match too much.
size_t FindWord(std::string_view whole, std::string_view part) {
  if (part.size() < 3) return std::string_view::npos;
  if (whole.starts_with(part)) return 0;
  return whole.find("_" + std::string(part));
}

// A slip changes at most a third of a name. People also shorten a name, as in "padding", or add a
// word to it, as in "memory_limit".
bool IsNear(std::string_view typed, const std::string& name) {
  return EditDistance(typed, name) <= std::min(typed.size(), name.size()) / 3 ||
         FindWord(name, typed) != std::string_view::npos ||
         FindWord(std::string(typed) + "_", name + "_") != std::string_view::npos;
}

}  // namespace

std::optional<std::string> NearName(std::string_view typed, std::span<const std::string> names) {
  std::vector<std::string> near;
  std::ranges::copy_if(names, std::back_inserter(near),
                       [&](const std::string& name) { return IsNear(typed, name); });
  if (near.empty()) return std::nullopt;
  // By edits alone, an abbreviation of a long name is nearer to any short name.
  const auto rank = [&](const std::string& name) {
    const size_t edits = EditDistance(typed, name);
    const size_t position = FindWord(name, typed);
    const bool abbreviates = position != std::string_view::npos;
    return std::tuple(abbreviates ? std::min<size_t>(edits, 1) : edits, position, edits);
  };
  return *std::ranges::min_element(near, {}, rank);
}

}  // namespace forebay
