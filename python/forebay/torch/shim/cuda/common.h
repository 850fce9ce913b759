// What the parts of the CUDA shim share. They are headers because one source compiles fastest.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include <algorithm>

#include "forebay/pools.h"

namespace forebay::shim {

namespace caching = c10::cuda::CUDACachingAllocator;

using c10::DeviceIndex;
using c10::MempoolId_t;
using Context = std::shared_ptr<c10::GatheredContext>;  // a call stack

inline constexpr MempoolId_t kNoPool{0, 0};

inline constexpr size_t kPage = size_t{2} << 20;

// A size that would overflow stays as it is, to be refused.
inline size_t RoundUp(size_t bytes, size_t unit) {
  return std::max(bytes, (bytes + unit - 1) / unit * unit);
}

// PyTorch's own allocator does this as a side effect, and callers of the driver's API rely on it.
inline void BindContext(DeviceIndex device) { C10_CUDA_CHECK(cudaSetDevice(device)); }

inline void Check(forebay_status status) {
  TORCH_CHECK(status == FOREBAY_OK, "Forebay: ", forebay_last_error());
}

// For a deleter, which must not throw.
inline void WarnUnless(forebay_status status) {
  if (status != FOREBAY_OK) {
    TORCH_WARN("Forebay: ", forebay_last_error());
  }
}

inline bool IsOutOfMemory(forebay_status status) {
  return status == FOREBAY_OUT_OF_MEMORY || status == FOREBAY_SIZE_OVERFLOW;
}

// During a capture nothing can go back, and that is no error to PyTorch.
inline void Trim(forebay_pool* pool, uint64_t target_bytes = 0) {
  const forebay_status status = forebay_trim(pool, target_bytes);
  if (status != FOREBAY_STREAM_CAPTURING) Check(status);
}

inline forebay_stats StatsOf(forebay_pool* pool) {
  forebay_stats stats{};
  Check(forebay_get_stats(pool, &stats, sizeof stats));
  return stats;
}

inline bool IsCapturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  C10_CUDA_CHECK(cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

// Brings a statistic up to date with a total that Forebay keeps.
inline void Follow(c10::CachingAllocator::Stat& stat, uint64_t current, uint64_t peak) {
  const int64_t change = static_cast<int64_t>(current) - stat.current;
  change > 0 ? stat.increase(change) : stat.decrease(-change);
  stat.peak = static_cast<int64_t>(peak);
}

}  // namespace forebay::shim
