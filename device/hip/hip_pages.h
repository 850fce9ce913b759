// HIP's virtual memory. The runtime must have `has_pages`.
#pragma once

#include <map>
#include <mutex>

#include "device/hip/gpu.h"

namespace forebay::hip {

class HipPages final : public VirtualMemory {
 public:
  static absl::StatusOr<size_t> SmallestPage(const Gpu& gpu);

  HipPages(const Gpu& gpu, size_t granularity)
      : gpu_(gpu), runtime_(gpu.runtime()), granularity_(granularity) {}

  absl::StatusOr<Address> Reserve(size_t bytes) override;
  absl::Status Unreserve(Range range) override;
  absl::StatusOr<Handle> Create(size_t bytes) override;
  absl::Status Release(Handle handle) override;
  absl::Status Map(Range range, Handle handle) override;
  absl::Status SetAccess(Range range) override { return OpenTo(range, gpu_); }
  absl::Status Unmap(Range range) override;

  absl::Status OpenTo(Range range, const Gpu& user);

 private:
  const Gpu& gpu_;
  const Runtime& runtime_;
  const size_t granularity_;
  // Our granularity is above the runtime's, so each is made a page larger. By their aligned starts.
  std::mutex mutex_;
  std::map<Address, Range> reservations_;
};

}  // namespace forebay::hip
