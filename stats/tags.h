// Tags name who holds what. A block stores only the number; totals are summed when asked for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "device/status.h"

namespace forebay {

using Tag = forebay_tag;

// A slab's slot has 14 bits for its tag.
inline constexpr size_t kMaxTags = 1 << 14;

// The name of tag 0.
inline constexpr const char* kUntagged = "untagged";

struct Holding {
  size_t live_bytes = 0;
  size_t blocks = 0;
};

using Holdings = absl::flat_hash_map<Tag, Holding>;

struct Holder {
  std::string name;
  Holding holding;
};

// Not thread-safe.
class TagNames {
 public:
  size_t size() const { return names_.size(); }

  absl::StatusOr<Tag> Intern(std::string_view name);

  const std::string& NameOf(Tag tag) const { return names_[tag]; }

  // Largest first.
  std::vector<Holder> Rank(const Holdings& holdings) const;

 private:
  std::vector<std::string> names_{kUntagged};
  absl::flat_hash_map<std::string, Tag> tags_{{kUntagged, 0}};
};

}  // namespace forebay
