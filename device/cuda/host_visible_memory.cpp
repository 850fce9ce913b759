// The total and free bytes of pinned memory are the host's. Those of managed memory are the GPU's,
// plus the host's where a discrete GPU can be oversubscribed.
#include "device/cuda/host_visible_memory.h"

#include "device/host/host_memory.h"

namespace forebay::cuda {

absl::StatusOr<Address> PinnedMemory::Allocate(size_t bytes) {
  void* pointer = nullptr;
  FOREBAY_RETURN_IF_ERROR(
      context_.Call(context_.driver().cuMemHostAlloc, &pointer, bytes, kHostAllocPortable));
  return ToAddress(pointer);
}

absl::Status PinnedMemory::Free(Range allocation) {
  return context_.Call(context_.driver().cuMemFreeHost, ToPointer(allocation.begin));
}

absl::StatusOr<MemoryInfo> PinnedMemory::Memory() { return host::MemoryOfTheHost(); }

absl::StatusOr<Address> ManagedMemory::Allocate(size_t bytes) {
  CUdeviceptr address = 0;
  FOREBAY_RETURN_IF_ERROR(
      context_.Call(context_.driver().cuMemAllocManaged, &address, bytes, kAttachGlobal));
  return Address{address};
}

absl::Status ManagedMemory::Free(Range allocation) {
  return context_.Call(context_.driver().cuMemFree, allocation.begin);
}

absl::StatusOr<MemoryInfo> ManagedMemory::Memory() {
  return spills_to_host_ ? host::MemoryWithTheHosts(gpu_) : gpu_.Memory();
}

}  // namespace forebay::cuda
