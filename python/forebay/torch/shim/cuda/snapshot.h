// Forebay's segments with PyTorch's blocks in them, in the form of a memory snapshot.
//
// Other libraries' blocks show as inactive. Segments include host pages, and do not mark them.
#pragma once

#include <span>
#include <vector>

#include "private_pools.h"

namespace forebay::shim {

// All that lies between the blocks is shown as free.
inline caching::SegmentInfo Describe(const forebay_segment& segment,
                                     std::span<const Block> blocks) {
  caching::SegmentInfo info;
  info.address = reinterpret_cast<size_t>(segment.address);
  info.total_size = segment.bytes;
  info.is_large = true;
  info.is_expandable = segment.plain == 0;

  size_t described = 0;
  const auto skip_to = [&](size_t offset) {
    if (offset > described) info.blocks.emplace_back().size = offset - described;
  };
  for (const Block& block : blocks) {
    const size_t offset = reinterpret_cast<size_t>(block.address) - info.address;
    skip_to(offset);
    caching::BlockInfo& live = info.blocks.emplace_back();
    live.size = BlockBytes(block.requested);
    live.requested_size = block.requested;
    live.allocated = live.active = true;
    live.context_when_allocated = block.context;
    described = offset + live.size;
    info.stream = block.stream;
    info.requested_size += live.requested_size;
    info.active_size = info.allocated_size += live.size;
  }
  skip_to(segment.bytes);
  return info;
}

// The settings are shown as PyTorch has them, but for `expandable_segments`: programs read that one
// to learn whether tensors lie on mapped pages. The classes are parameters so that `requires` can
// tell what this release has.
template <class CudaConfig, class Config>
void DescribeSettings(auto& info, bool has_pages) {
  info.expandable_segments = has_pages;
  info.last_allocator_settings = Config::last_allocator_settings();
  info.garbage_collection_threshold = Config::garbage_collection_threshold();
  info.max_split_size = Config::max_split_size();
  info.roundup_power2_divisions = Config::roundup_power2_divisions();
  info.release_lock_on_malloc = CudaConfig::release_lock_on_cudamalloc();
  info.graph_capture_record_stream_reuse = CudaConfig::graph_capture_record_stream_reuse();
  info.pinned_use_host_register = CudaConfig::pinned_use_cuda_host_register();
  info.pinned_num_register_threads = CudaConfig::pinned_num_register_threads();
  if constexpr (requires { info.max_cached_size; }) {
    info.max_round_threshold = Config::pinned_max_round_threshold();
    info.max_cached_size = Config::pinned_max_cached_size();
  }
}

// With a `wanted` pool, only its segments.
inline void AppendSegments(std::vector<caching::SegmentInfo>& list, const Gpu& gpu,
                           LiveBlocks& live_blocks, PrivatePools& pools, MempoolId_t wanted) {
  for (const PrivatePools::Shared& pool : pools.All()) {
    if (pool->id() == wanted) pool->NoteListed();
  }
  const std::vector<Block> blocks = live_blocks.List(gpu.index());
  for (const PrivatePools::OwnedSegment& each : pools.SegmentsOn(gpu)) {
    const MempoolId_t id = each.owner != nullptr ? each.owner->id() : kNoPool;
    if (wanted != kNoPool && id != wanted) continue;
    SegmentSource* const source = each.owner != nullptr ? each.owner->source() : nullptr;
    list.push_back(Describe(each.segment, BlocksIn(each.segment, blocks)));
    [&](auto& info) {
      info.device = gpu.index();
      info.owner_private_pool_id = id;
      if constexpr (requires { info.registration_counter; }) {
        if (source != nullptr) info.registration_counter = source->SerialOf(each.segment.address);
      }
    }(list.back());
  }
}

}  // namespace forebay::shim
