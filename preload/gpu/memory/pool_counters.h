// The counters of a GPU's default memory pool, for the blocks that Forebay serves in its place.
//
// Those blocks share one of Forebay's pools with cudaMalloc's blocks and with other frameworks', so
// that pool's peaks are not theirs, and must not be reset for them. Their own peak needs a count of
// each allocation and free, which would slow every program down. So the count starts when a program
// first gets or sets an attribute. Those that read the counters begin by setting one.
//
// The peak of used bytes before then is estimated from the peak of all blocks. That of reserved
// bytes is the most that any call on the pool has found, and at least the peak of used bytes.
#pragma once

#include <atomic>
#include <cstdint>

#include "preload/gpu/driver/layouts.h"

namespace forebay::preload {

// What Forebay's pools on a GPU hold now.
struct PoolUsage {
  uint64_t used = 0;            // by stream-ordered blocks
  uint64_t reserved = 0;        // those and the cache
  uint64_t estimated_peak = 0;  // of `used`, from the peak of all blocks
};

// The first three functions are thread-safe, and the rest need the owner's lock.
class PoolCounters {
 public:
  bool is_counting() const { return counting_.load(std::memory_order_relaxed); }
  void Add(size_t bytes) { RaisePeak(used_ += static_cast<int64_t>(bytes)); }
  void Subtract(size_t bytes) { used_ -= static_cast<int64_t>(bytes); }

  // Starts the count if need be, and raises the peaks.
  void Observe(const PoolUsage& usage);
  // Until the next Observe. It is for when blocks may have gone without a free.
  void StopCounting() { counting_ = false; }

  // These two take what has just been observed. ResetPeak ignores any other attribute.
  uint64_t Read(PoolAttribute counter, const PoolUsage& usage) const;
  void ResetPeak(PoolAttribute counter, const PoolUsage& usage);

 private:
  void RaisePeak(int64_t used) {
    int64_t peak = peak_used_.load(std::memory_order_relaxed);
    while (used > peak && !peak_used_.compare_exchange_weak(peak, used)) {
    }
  }

  std::atomic<bool> counting_{false};
  // Signed, since a free may race with the start of the count.
  std::atomic<int64_t> used_{0};
  std::atomic<int64_t> peak_used_{0};  // since the last Observe
  uint64_t highest_used_ = 0;
  uint64_t highest_reserved_ = 0;
};

}  // namespace forebay::preload
