// What is known about a request that failed for lack of memory.
#pragma once

#include <string>
#include <vector>

#include "device/device.h"
#include "forebay/jobs.h"
#include "policies/settings.h"
#include "stats/tags.h"

namespace forebay {

// The same user's other Forebay processes on the GPU.
struct JobsOnGpu {
  struct Other {
    int64_t pid = 0;
    forebay_job_state state = FOREBAY_JOB_ANSWERED;  // the rest is empty otherwise
    bool yields = false;
    std::string program;
    size_t live = 0;
    size_t idle = 0;
    size_t trimmable = 0;  // of `idle`, what `forebay trim` could take
    size_t offered = 0;    // of that, what it would give when asked
  };

  std::vector<Other> others;
  std::string why_unreachable;  // set if this job has no endpoint
};

struct PoolHolder {
  std::string pool;  // empty for a default pool
  Holder holder;
};

struct EqualBlocks {
  size_t bytes = 0;
  size_t count = 0;
};

// The state of a pool and its device when a request failed. Sizes are in bytes.
struct Shortage {
  std::string device;
  std::string pool;
  Settings settings;  // the pool's; but with the headroom and reserve that bind it
  size_t device_limit = kNoLimit;
  bool is_frameworks_limit = false;  // and not the option's
  MemoryInfo memory;

  size_t requested = 0;
  size_t needed = 0;  // the request, padded and rounded
  size_t growth = 0;  // by which the pool could have served it

  // These three add up to what the pool holds, its overflow included.
  size_t live = 0;
  size_t pending = 0;  // freed, but work on another stream may still use it
  size_t cached = 0;

  size_t live_requested = 0;  // `live`, before padding and rounding
  size_t imported = 0;        // of `pending`, what other processes still have
  size_t largest_hole = 0;
  size_t in_whole_pages = 0;  // of `cached`, what a view could join
  size_t charged = 0;         // toward that limit, and in no pool
  size_t other_pools = 0;
  size_t requested_in_other_pools = 0;  // by the live blocks that they have on the device
  size_t free_in_other_pools = 0;       // and yet not to be had
  size_t elsewhere = 0;                 // live in pools that are asleep or on the host
  bool capturing = false;
  bool has_graphs = false;
  bool from_users_functions = false;
  bool on_host = false;  // the pool has been placed there
  bool could_overflow = false;
  size_t overflow = 0;
  size_t overflow_left = 0;
  std::string overflow_refusal;  // set if the pool has overflow, and that did not serve

  // Of all pools on the device, and largest first.
  std::vector<PoolHolder> holders;
  std::vector<EqualBlocks> blocks;  // empty if tags tell more

  JobsOnGpu jobs;
  std::string refusal;  // set if the allocator knows the cause

  // What the pool holds on the device, and the most that the device's limit lets it.
  size_t Held() const;
  size_t LeftOfDeviceLimit() const;
  // How much more it may take of the device's free bytes; and of those, within the limits.
  size_t Usable() const;
  size_t Room() const;
  // By how much the live bytes and the request, as they were asked for, exceed all the memory that
  // they were allowed. No allocator could have served the request with less.
  size_t Shortfall() const;
};

}  // namespace forebay
