#include "device/cuda/cuda_sharing.h"

#include <fcntl.h>

#include <bit>

namespace forebay::cuda {

absl::Status CudaSharing::CheckHasDescriptors() const {
  if (has_descriptors_) return absl::OkStatus();
  return Error(FOREBAY_UNIMPLEMENTED,
               "%s cannot share virtual memory between processes; use backing=chunks",
               context_.device_name());
}

absl::StatusOr<int> CudaSharing::ExportHandle(VirtualMemory::Handle handle) {
  FOREBAY_RETURN_IF_ERROR(CheckHasDescriptors());
  int descriptor = -1;
  FOREBAY_RETURN_IF_ERROR(context_.Call(driver_.cuMemExportToShareableHandle, &descriptor,
                                        Native(handle), HandleType::kPosixFd, /*flags=*/0ULL));
  // A program that inherited it would keep the memory from the GPU.
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return descriptor;
}

absl::StatusOr<VirtualMemory::Handle> CudaSharing::ImportHandle(int descriptor, size_t /*bytes*/) {
  FOREBAY_RETURN_IF_ERROR(CheckHasDescriptors());
  CUmemGenericAllocationHandle handle = 0;
  // Unlike the export, the import takes the descriptor itself in place of a pointer.
  FOREBAY_RETURN_IF_ERROR(context_.Call(driver_.cuMemImportFromShareableHandle, &handle,
                                        ToPointer(descriptor), HandleType::kPosixFd));
  return VirtualMemory::Handle{handle};
}

absl::StatusOr<Sharing::Token> CudaSharing::ExportAllocation(Range allocation) {
  IpcMemoryHandle handle;
  FOREBAY_RETURN_IF_ERROR(context_.Call(driver_.cuIpcGetMemHandle, &handle, allocation.begin));
  return std::bit_cast<Token>(handle);
}

absl::StatusOr<Address> CudaSharing::ImportAllocation(const Token& token, size_t /*bytes*/) {
  CUdeviceptr address = 0;
  FOREBAY_RETURN_IF_ERROR(context_.Call(driver_.cuIpcOpenMemHandle, &address,
                                        std::bit_cast<IpcMemoryHandle>(token), kIpcLazyPeerAccess));
  return Address{address};
}

absl::Status CudaSharing::CloseAllocation(Range imported) {
  return context_.Call(driver_.cuIpcCloseMemHandle, imported.begin);
}

absl::StatusOr<Sharing::SharedEvent> CudaSharing::CreateSharedEvent() {
  CUevent event = nullptr;
  FOREBAY_RETURN_IF_ERROR(
      context_.Call(driver_.cuEventCreate, &event, kEventInterprocess | kEventDisableTiming));
  IpcEventHandle handle;
  absl::Status exported = context_.Call(driver_.cuIpcGetEventHandle, &handle, event);
  if (!exported.ok()) {
    context_.Call(driver_.cuEventDestroy, event).IgnoreError();
    return exported;
  }
  return SharedEvent{reinterpret_cast<Event>(event), std::bit_cast<Token>(handle)};
}

absl::StatusOr<Event> CudaSharing::OpenSharedEvent(const Token& token) {
  CUevent event = nullptr;
  FOREBAY_RETURN_IF_ERROR(
      context_.Call(driver_.cuIpcOpenEventHandle, &event, std::bit_cast<IpcEventHandle>(token)));
  return reinterpret_cast<Event>(event);
}

}  // namespace forebay::cuda
