// An NVIDIA GPU's properties, and the settings of its on-chip memory.
#pragma once

#include "device/cuda/features.h"
#include "device/cuda/primary_context.h"

namespace forebay::cuda {

// Makes no context.
absl::Status DescribeGpu(const PrimaryContext& gpu, const Features& features,
                         forebay_properties& properties);

// A kernel is a CUfunction.
class CudaOnChipMemory final : public OnChipMemory {
 public:
  CudaOnChipMemory(PrimaryContext& context, const Features& features)
      : context_(context), features_(features) {}

  absl::StatusOr<bool> SetBankSize(forebay_bank_size size) override;
  absl::StatusOr<bool> SetCachePreference(void* kernel,
                                          forebay_cache_preference preference) override;

 private:
  PrimaryContext& context_;
  const Features& features_;
};

}  // namespace forebay::cuda
