// Sharing an NVIDIA GPU's memory and events with other processes. The driver opens no token in the
// process that made it.
#pragma once

#include "device/cuda/context.h"
#include "device/cuda/features.h"

namespace forebay::cuda {

class CudaSharing final : public Sharing {
 public:
  CudaSharing(Context& context, const Features& features)
      : context_(context), driver_(context.driver()), has_descriptors_(features.posix_fd_handles) {}

  absl::StatusOr<int> ExportHandle(VirtualMemory::Handle handle) override;
  absl::StatusOr<VirtualMemory::Handle> ImportHandle(int descriptor, size_t bytes) override;

  absl::StatusOr<Token> ExportAllocation(Range allocation) override;
  absl::StatusOr<Address> ImportAllocation(const Token& token, size_t bytes) override;
  absl::Status CloseAllocation(Range imported) override;

  absl::StatusOr<SharedEvent> CreateSharedEvent() override;
  absl::StatusOr<Event> OpenSharedEvent(const Token& token) override;

 private:
  absl::Status CheckHasDescriptors() const;

  Context& context_;
  const Driver& driver_;
  const bool has_descriptors_;
};

}  // namespace forebay::cuda
