// One NVIDIA GPU.
#pragma once

#include <memory>
#include <optional>

#include "device/cuda/driver.h"
#include "device/cuda/primary_context.h"
#include "device/device.h"

namespace forebay::cuda {

class CudaDevice final : public Device,
                         private Copies,
                         private DeviceEvents,
                         private VirtualMemory {
 public:
  // Makes no context.
  static absl::StatusOr<std::unique_ptr<CudaDevice>> Open(const Driver& driver, CUdevice device,
                                                          int ordinal);

  // Binds the primary context to the calling thread, as cudaSetDevice does.
  absl::Status MakeCurrent();

  absl::StatusOr<Address> Allocate(size_t bytes) override;
  absl::Status Free(Range allocation) override;
  absl::StatusOr<MemoryInfo> Memory() override;
  absl::Status Synchronize() override;

  absl::StatusOr<Stream> CreateStream(int priority) override;
  absl::Status DestroyStream(Stream stream) override;
  absl::StatusOr<StreamInfo> InspectStream(Stream stream) override;
  absl::StatusOr<bool> QueryStream(Stream stream) override;
  absl::Status SynchronizeStream(Stream stream) override;
  absl::Status WaitEvent(Stream stream, Event event) override;
  absl::Status EnqueueCallback(Stream stream, void (*function)(void*), void* context) override;

  absl::StatusOr<Event> CreateEvent() override;
  absl::Status DestroyEvent(Event event) override;
  absl::Status RecordEvent(Event event, Stream stream) override;
  absl::StatusOr<bool> QueryEvent(Event event) override;
  absl::Status SynchronizeEvent(Event event) override;

  absl::StatusOr<Copies*> copies() override;
  absl::StatusOr<DeviceEvents*> device_events() override;
  absl::StatusOr<VirtualMemory*> virtual_memory() override;

 private:
  CudaDevice(DeviceTraits traits, const Driver& driver, CUdevice device,
             std::optional<AllocationProperties> handle_properties);

  absl::Status CopyToDevice(Address to, const void* from, size_t bytes, Stream stream) override;
  absl::Status CopyToHost(void* to, Address from, size_t bytes, Stream stream) override;
  absl::Status CopyWithin(Address to, Address from, size_t bytes, Stream stream) override;
  absl::Status Fill(Address to, uint8_t value, size_t bytes, Stream stream) override;

  absl::Status RecordDeviceEvent(Event event) override;

  absl::StatusOr<Address> Reserve(size_t bytes) override;
  absl::Status Unreserve(Range range) override;
  absl::StatusOr<Handle> Create(size_t bytes) override;
  absl::Status Release(Handle handle) override;
  absl::Status Map(Range range, Handle handle) override;
  absl::Status SetAccess(Range range) override;
  absl::Status Unmap(Range range) override;

  const Driver& driver_;
  const CUdevice device_;
  const bool has_virtual_memory_;
  const AllocationProperties handle_properties_;
  PrimaryContext context_;
};

}  // namespace forebay::cuda
