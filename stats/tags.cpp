#include "stats/tags.h"

#include <algorithm>
#include <tuple>

namespace forebay {

absl::StatusOr<Tag> TagNames::Intern(std::string_view name) {
  constexpr size_t kMaxNameBytes = 1024;
  if (name.empty() || name.size() > kMaxNameBytes) {
    return Error(FOREBAY_INVALID_ARGUMENT, "a tag's name has 1 to %d bytes, not %d", kMaxNameBytes,
                 name.size());
  }
  const std::string key(name);
  if (const auto known = tags_.find(key); known != tags_.end()) return known->second;
  if (names_.size() == kMaxTags) {
    return Error(FOREBAY_INVALID_ARGUMENT, "a process may have %d tags; \"%s\" is one too many",
                 kMaxTags - 1, key);
  }
  names_.push_back(key);
  return tags_[key] = static_cast<Tag>(names_.size() - 1);
}

std::vector<Holder> TagNames::Rank(const Holdings& holdings) const {
  std::vector<Holder> holders;
  holders.reserve(holdings.size());
  for (const auto& [tag, holding] : holdings) holders.push_back({names_[tag], holding});
  std::ranges::sort(holders, [](const Holder& a, const Holder& b) {
    return std::tie(b.holding.live_bytes, a.name) < std::tie(a.holding.live_bytes, b.name);
  });
  return holders;
}

}  // namespace forebay
