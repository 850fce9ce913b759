#include "allocator/service/shortage_survey.h"

#include <algorithm>
#include <map>

namespace forebay {
namespace {

std::vector<PoolHolder> RankHolders(const Pools& pools) {
  std::vector<PoolHolder> holders;
  for (const SharedPool& each : pools) {
    for (Holder& holder : each->RankHolders()) {
      holders.push_back({each->is_default() ? "" : each->name(), std::move(holder)});
    }
  }
  std::ranges::stable_sort(holders, std::greater(),
                           [](const PoolHolder& each) { return each.holder.holding.live_bytes; });
  return holders;
}

std::vector<EqualBlocks> RankBlocks(const Pools& pools) {
  std::map<size_t, size_t, std::greater<>> counts;
  for (const SharedPool& each : pools) {
    for (const forebay_block& block : each->outer().LiveBlocks()) ++counts[block.bytes];
  }
  std::vector<EqualBlocks> ranked;
  ranked.reserve(counts.size());
  for (const auto& [bytes, count] : counts) ranked.push_back({bytes, count});
  return ranked;
}

size_t LiveElsewhere(const Pools& pools) {
  size_t bytes = 0;
  for (const SharedPool& each : pools) {
    const forebay_stats stats = each->Stats();
    if (stats.sleeping_bytes > 0 || stats.host_bytes > 0) bytes += stats.requested_bytes;
  }
  return bytes;
}

}  // namespace

Shortage SurveyShortage(ServedPool& served, const Request& request, Pools pools) {
  Shortage shortage = served.pool().DescribeShortage(request);
  shortage.growth = served.pool().GrowthFor(request).likely;
  shortage.elsewhere = LiveElsewhere(pools);
  // A pool that is asleep, or on the host, is in nobody's way on the device.
  std::erase_if(pools, [&](const SharedPool& each) {
    return each.get() != &served && (shortage.on_host || each->held() == 0);
  });
  for (const SharedPool& other : pools) {
    if (other.get() == &served) continue;
    const forebay_stats stats = other->Stats();
    shortage.free_in_other_pools += SaturatingSub(stats.reserved_bytes, stats.live_bytes);
    shortage.requested_in_other_pools += std::min<size_t>(
        SaturatingSub(stats.requested_bytes, stats.overflow_bytes), stats.reserved_bytes);
  }
  shortage.holders = RankHolders(pools);
  if (!shortage.holders.empty() && shortage.holders.front().holder.name == kUntagged) {
    shortage.blocks = RankBlocks(pools);
  }
  return shortage;
}

}  // namespace forebay
