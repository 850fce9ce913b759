// Access runs one way. Opening memory to a peer, or copying to it, retains the peer's context.
#include "device/cuda/cuda_peers.h"

#include "device/cuda/cuda_device.h"

namespace forebay::cuda {

absl::StatusOr<Context*> CudaPeers::ContextOf(Device& peer) const {
  auto* const gpu = dynamic_cast<CudaDevice*>(&peer);
  FOREBAY_RETURN_IF_ERROR(CheckIsPeer(context_.device_name(), peer, gpu != nullptr));
  return &gpu->context();
}

absl::StatusOr<Context*> CudaPeers::ContextWithAPath(Device& peer) const {
  FOREBAY_ASSIGN_OR_RETURN(Context* const theirs, ContextOf(peer));
  int possible = 0;
  FOREBAY_RETURN_IF_ERROR(driver_.Call(peer.name(), driver_.cuDeviceCanAccessPeer, &possible,
                                       /*accessor=*/theirs->device(), /*owner=*/context_.device()));
  if (possible != 0) return theirs;
  return NoPath(peer, context_.device_name());
}

absl::Status CudaPeers::Admit(Device& peer) {
  FOREBAY_ASSIGN_OR_RETURN(Context* const theirs, ContextWithAPath(peer));
  FOREBAY_ASSIGN_OR_RETURN(CUcontext ours, context_.Get());
  // The current context is the one that gains access.
  return theirs->Ask(Result::kPeerAccessAlreadyEnabled, driver_.cuCtxEnablePeerAccess, ours, 0U)
      .status();
}

absl::Status CudaPeers::Grant(Range range, Device& peer) {
  FOREBAY_ASSIGN_OR_RETURN(Context* const theirs, ContextWithAPath(peer));
  // Nothing promises that access outlasts a context that the peer makes and releases later.
  FOREBAY_RETURN_IF_ERROR(theirs->Get().status());
  const AccessDescription access{.location = {.ordinal = theirs->gpu().ordinal}};
  return context_.Call(driver_.cuMemSetAccess, range.begin, range.size(), &access,
                       /*count=*/size_t{1});
}

absl::Status CudaPeers::CopyToPeer(Device& peer, Address to, Address from, size_t bytes,
                                   Stream stream) {
  FOREBAY_ASSIGN_OR_RETURN(Context* const theirs, ContextOf(peer));
  FOREBAY_ASSIGN_OR_RETURN(CUcontext to_context, theirs->Get());
  FOREBAY_ASSIGN_OR_RETURN(CUcontext from_context, context_.Get());
  // Not Queue: with no peer access the driver may allocate a staging buffer.
  return context_.CallOn(stream, driver_.cuMemcpyPeerAsync, to, to_context, from, from_context,
                         bytes, Native(stream));
}

}  // namespace forebay::cuda
