// The kinds of CUDA memory that the CPU can touch too.
#pragma once

#include "device/cuda/context.h"
#include "device/cuda/features.h"

namespace forebay::cuda {

// Page-locked for every context, not only the one that allocates it.
class PinnedMemory final : public MemorySource {
 public:
  explicit PinnedMemory(Context& context) : context_(context) {}

  absl::StatusOr<Address> Allocate(size_t bytes) override;
  absl::Status Free(Range allocation) override;
  absl::StatusOr<MemoryInfo> Memory() override;

 private:
  Context& context_;
};

// Attached to every stream of every GPU.
class ManagedMemory final : public MemorySource {
 public:
  ManagedMemory(Context& context, MemorySource& gpu, const Features& features)
      : context_(context),
        gpu_(gpu),
        spills_to_host_(features.oversubscription && !features.integrated) {}

  absl::StatusOr<Address> Allocate(size_t bytes) override;
  absl::Status Free(Range allocation) override;
  absl::StatusOr<MemoryInfo> Memory() override;

 private:
  Context& context_;
  MemorySource& gpu_;
  const bool spills_to_host_;
};

}  // namespace forebay::cuda
