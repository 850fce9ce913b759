// What torch.cuda.memory_stats() reports of one GPU.
//
// Programs work out what they can still allocate as free + reserved - active. For that to hold,
// `reserved` leaves out other libraries' blocks in the pools, as it would if they had them from the
// driver. And `active` leaves out tensors that are asleep or in host pages.
//
// A freed block that a stream still uses is not active, since a request can wait for it. `reserved`
// is 0 until PyTorch has used the GPU. The other statistics mean this:
//
//   segment               A run of mapped pages, a view or a chunk. All count as the large pool's.
//   inactive_split        Free memory that cannot go back to the driver, because it shares a page
//                         or a chunk with a block. As in PyTorch, one large tensor cannot have it.
//   num_device_alloc,     Pages and chunks that the driver has given and taken back. Pages are
//   num_device_free       small, so there are more of these than in PyTorch.
//   num_alloc_retries     Requests that found no room to grow, whether or not they were served.
//   num_sync_all_streams  The times that Forebay has made the host wait.
//
// With 512 tensors or more, the first two may lag by one allocation or free for each 256 tensors.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>

#include "private_pools.h"

namespace forebay::shim {

class Counters {
 public:
  using Stats = c10::CachingDeviceAllocator::DeviceStats;

  // `gpu` is null while PyTorch has not used it.
  Stats Report(const Gpu* gpu, const LiveBlocks::Tally& tensors, PrivatePools& pools) {
    const std::map<MempoolId_t, uint64_t> by_pool =
        gpu != nullptr ? pools.ReservedBytesOn(*gpu) : std::map<MempoolId_t, uint64_t>();
    const std::lock_guard lock(mutex_);
    const forebay_totals totals = gpu != nullptr ? gpu->totals() : forebay_totals{};
    if (gpu != nullptr) UpdateLayout(*gpu, totals, tensors.blocks[kAll]);
    Stats stats{};
    stats.allocation = stats.active = tensors.blocks;
    stats.allocated_bytes = stats.active_bytes = tensors.allocated_bytes;
    stats.requested_bytes = tensors.requested_bytes;
    stats.max_split_size = -1;  // no limit

    const uint64_t resident = totals.live_bytes - totals.absent_bytes;
    if (totals.absent_bytes > 0) CapAt(stats.active_bytes, resident);
    const uint64_t asked_by_others = Less(totals.requested_bytes, tensors.asked_bytes);
    const uint64_t not_tensors = Less(resident, stats.active_bytes[kAll].current);
    FollowReserved(totals, std::min(asked_by_others, not_tensors), tensors);
    stats.reserved_bytes = AsLarge(reserved_);
    stats.segment = AsLarge(segments_);
    stats.inactive_split = AsLarge(splits_);
    stats.inactive_split_bytes = AsLarge(split_bytes_);
    FollowPrivatePools(by_pool, stats);

    const auto since_reset = [&](uint64_t forebay_totals::* counter) {
      return static_cast<int64_t>(totals.*counter - at_reset_.*counter);
    };
    stats.num_ooms = failures_;
    [&](auto& of_this_release) {
      if constexpr (requires { of_this_release.num_oom_rejections; }) {
        of_this_release.num_oom_rejections = rejections_;
      }
    }(stats);
    stats.num_alloc_retries = since_reset(&forebay_totals::retries);
    stats.num_device_alloc = since_reset(&forebay_totals::driver_allocations);
    stats.num_device_free = since_reset(&forebay_totals::driver_frees);
    stats.num_sync_all_streams = since_reset(&forebay_totals::host_waits) + extra_syncs_;
    return stats;
  }

  void CountFailure() {
    const std::lock_guard lock(mutex_);
    ++failures_;
  }
  void CountRejection() {
    const std::lock_guard lock(mutex_);
    ++rejections_;
  }

  // As in PyTorch, an empty_cache() is one synchronisation, however many waits it has taken.
  void CountEmptying(uint64_t host_waits) {
    const std::lock_guard lock(mutex_);
    extra_syncs_ += 1 - static_cast<int64_t>(host_waits);
  }

  // Make a report just before each of these, or earlier changes would count afterwards.
  void ResetPeaks() {
    const std::lock_guard lock(mutex_);
    ForEachStat(&Stat::reset_peak);
  }
  void ResetTotals(const Gpu* gpu) {
    const std::lock_guard lock(mutex_);
    ForEachStat(&Stat::reset_accumulated);
    if (gpu != nullptr) at_reset_ = gpu->totals();
    failures_ = rejections_ = extra_syncs_ = 0;
  }

 private:
  // Forebay's segments serve both of PyTorch's size classes.
  static StatArray AsLarge(const Stat& stat) {
    StatArray stats{};
    stats[kAll] = stats[kLarge] = stat;
    return stats;
  }

  static void CapAt(StatArray& stats, uint64_t most) {
    stats[kAll].current = std::min(stats[kAll].current, static_cast<int64_t>(most));
    stats[kSmall].current = std::min(stats[kSmall].current, stats[kAll].current);
    stats[kLarge].current = stats[kAll].current - stats[kSmall].current;
  }

  // The peak is Forebay's, which does not know what other libraries held at that moment. It is
  // never shown below the tensors' own peak.
  void FollowReserved(const forebay_totals& totals, uint64_t others,
                      const LiveBlocks::Tally& tensors) {
    Follow(reserved_, Less(totals.reserved_bytes, others));
    const auto whole_peak = static_cast<int64_t>(totals.peak_reserved_bytes);
    const int64_t tensors_peak = std::min(tensors.allocated_bytes[kAll].peak, whole_peak);
    reserved_.peak =
        std::max({reserved_.peak, whole_peak - static_cast<int64_t>(others), tensors_peak});
  }

  // Counting segments and splits visits every large block, and even memory_allocated() asks for a
  // full report. So among many tensors, the count stands until a share of them has come or gone.
  void UpdateLayout(const Gpu& gpu, const forebay_totals& totals, const Stat& tensors) {
    constexpr int64_t kTensorsForOneChange = 256;
    const int64_t calls = tensors.allocated + tensors.freed;
    const int64_t changes = std::abs(calls - calls_when_counted_);
    if (totals.reserved_bytes == reserved_when_counted_ &&
        changes < tensors.current / kTensorsForOneChange) {
      return;
    }
    const forebay_layout layout = gpu.layout();
    Follow(segments_, layout.segments);
    Follow(splits_, layout.splits);
    Follow(split_bytes_, layout.split_bytes);
    calls_when_counted_ = calls;
    reserved_when_counted_ = totals.reserved_bytes;
  }

  // A pool that is gone keeps its history, as in PyTorch.
  void FollowPrivatePools(const std::map<MempoolId_t, uint64_t>& by_pool, auto& stats) {
    if constexpr (requires { stats.reserved_bytes_by_private_pools; }) {
      for (const auto& [id, bytes] : by_pool) private_pools_.try_emplace(id);
      for (auto& [id, stat] : private_pools_) {
        Follow(stat, by_pool.contains(id) ? by_pool.at(id) : 0);
        stats.reserved_bytes_by_private_pools[id] = AsLarge(stat);
      }
    }
  }

  void ForEachStat(void (Stat::*reset)()) {
    for (Stat* stat : {&reserved_, &segments_, &splits_, &split_bytes_}) (stat->*reset)();
    for (auto& [id, stat] : private_pools_) (stat.*reset)();
  }

  std::mutex mutex_;
  Stat reserved_;
  Stat segments_;
  Stat splits_;
  Stat split_bytes_;
  int64_t calls_when_counted_ = 0;
  uint64_t reserved_when_counted_ = 0;
  std::map<MempoolId_t, Stat> private_pools_;
  forebay_totals at_reset_{};
  int64_t failures_ = 0;
  int64_t rejections_ = 0;
  int64_t extra_syncs_ = 0;
};

}  // namespace forebay::shim
