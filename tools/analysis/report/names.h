// What a report calls the blocks.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/analysis/report/history.h"
#include "tools/trace/trace.h"

namespace forebay::report {

// Names are cut to a readable length, and are empty where the file has none.
class Names {
 public:
  explicit Names(const TraceDetails& details);

  std::string Tag(const Block& block) const;
  // The frame that the user is likeliest to know: the innermost of their own code.
  std::string Site(const Block& block) const;
  // The tag and the site together.
  std::string Holder(const Block& block) const;
  // The same, or "blocks of 2.00 MiB" where there is neither.
  std::string HolderOrSize(const Block& block) const;
  // From the innermost frame outward.
  std::vector<std::string> Stack(uint32_t stack) const;

  // Equal for blocks with the same site, and 0 for those with none.
  uint32_t SiteId(const Block& block) const { return sites_[block.stack]; }
  uint64_t HolderId(const Block& block) const { return uint64_t{block.tag} << 32 | SiteId(block); }
  uint64_t HolderOrSizeId(const Block& block) const {
    const uint64_t holder = HolderId(block);
    return holder != 0 ? holder : kBySize | block.bytes;
  }

  // Set in an id that stands for a size.
  static constexpr uint64_t kBySize = uint64_t{1} << 63;

 private:
  const TraceDetails& details_;
  std::vector<uint32_t> sites_;  // by frame: the first frame with its site's text
};

}  // namespace forebay::report
