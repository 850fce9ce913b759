// Access and copies between NVIDIA GPUs.
#pragma once

#include "device/cuda/context.h"

namespace forebay::cuda {

class CudaPeers final : public Peers {
 public:
  explicit CudaPeers(Context& context) : context_(context), driver_(context.driver()) {}

  absl::Status Admit(Device& peer) override;
  absl::Status Grant(Range range, Device& peer) override;
  absl::Status CopyToPeer(Device& peer, Address to, Address from, size_t bytes,
                          Stream stream) override;

 private:
  absl::StatusOr<Context*> ContextOf(Device& peer) const;
  // The same, for a peer whose work can reach this device's memory.
  absl::StatusOr<Context*> ContextWithAPath(Device& peer) const;

  Context& context_;
  const Driver& driver_;
};

}  // namespace forebay::cuda
