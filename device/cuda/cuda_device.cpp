#include "device/cuda/cuda_device.h"

#include <array>
#include <string>
#include <utility>

namespace forebay::cuda {
namespace {

constexpr unsigned long long kNoFlags = 0;

CUstream Native(Stream stream) { return static_cast<CUstream>(stream); }
CUevent Native(Event event) { return reinterpret_cast<CUevent>(event); }
CUmemGenericAllocationHandle Native(VirtualMemory::Handle handle) {
  return static_cast<CUmemGenericAllocationHandle>(handle);
}

// What can be learned of a GPU without making a context on it.
struct Probe {
  const Driver& driver;
  CUdevice device;
  std::string name;

  absl::StatusOr<int> Get(Attribute attribute) const {
    int value = 0;
    FOREBAY_RETURN_IF_ERROR(
        driver.Call(name, driver.cuDeviceGetAttribute, &value, attribute, device));
    return value;
  }

  absl::StatusOr<std::string> Description() const {
    std::array<char, 256> model{};
    FOREBAY_RETURN_IF_ERROR(
        driver.Call(name, driver.cuDeviceGetName, model.data(), int{model.size() - 1}, device));
    FOREBAY_ASSIGN_OR_RETURN(const int major, Get(Attribute::kComputeCapabilityMajor));
    FOREBAY_ASSIGN_OR_RETURN(const int minor, Get(Attribute::kComputeCapabilityMinor));
    return absl::StrFormat("%s (compute capability %d.%d, CUDA %s)", model.data(), major, minor,
                           FormatVersion(driver.version));
  }

  // Sharing and RDMA can be asked for only when a handle is created, so every handle gets both.
  absl::StatusOr<AllocationProperties> HandleProperties(int ordinal) const {
    FOREBAY_ASSIGN_OR_RETURN(const int shareable, Get(Attribute::kPosixFdHandles));
    FOREBAY_ASSIGN_OR_RETURN(const int rdma, Get(Attribute::kRdmaWithVirtualMemory));
    AllocationProperties properties;
    properties.location.ordinal = ordinal;
    if (shareable != 0) properties.handle_types = HandleType::kPosixFd;
    if (rdma != 0) properties.rdma_capable = 1;
    return properties;
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<CudaDevice>> CudaDevice::Open(const Driver& driver, CUdevice device,
                                                             int ordinal) {
  const Probe probe{
      .driver = driver, .device = device, .name = absl::StrFormat("cuda:%d", ordinal)};

  DeviceTraits traits;
  traits.backend = "cuda";
  traits.ordinal = ordinal;
  FOREBAY_ASSIGN_OR_RETURN(traits.description, probe.Description());

  std::optional<AllocationProperties> properties;
  FOREBAY_ASSIGN_OR_RETURN(const int has_virtual_memory, probe.Get(Attribute::kVirtualMemory));
  if (has_virtual_memory != 0) {
    FOREBAY_ASSIGN_OR_RETURN(properties, probe.HandleProperties(ordinal));
    FOREBAY_RETURN_IF_ERROR(driver.Call(probe.name, driver.cuMemGetAllocationGranularity,
                                        &traits.granularity, &*properties, Granularity::kMinimum));
  }
  return std::unique_ptr<CudaDevice>(new CudaDevice(std::move(traits), driver, device, properties));
}

CudaDevice::CudaDevice(DeviceTraits traits, const Driver& driver, CUdevice device,
                       std::optional<AllocationProperties> handle_properties)
    : Device(std::move(traits)),
      driver_(driver),
      device_(device),
      has_virtual_memory_(handle_properties.has_value()),
      handle_properties_(handle_properties.value_or(AllocationProperties{})),
      context_(driver, device, name()) {}

absl::Status CudaDevice::MakeCurrent() {
  FOREBAY_ASSIGN_OR_RETURN(CUcontext context, context_.Get());
  return driver_.Call(name(), driver_.cuCtxSetCurrent, context);
}

absl::StatusOr<Address> CudaDevice::Allocate(size_t bytes) {
  CUdeviceptr address = 0;
  FOREBAY_RETURN_IF_ERROR(context_.Call(driver_.cuMemAlloc, &address, bytes));
  return Address{address};
}

absl::Status CudaDevice::Free(Range allocation) {
  return context_.Call(driver_.cuMemFree, allocation.begin);
}

absl::StatusOr<MemoryInfo> CudaDevice::Memory() {
  // The driver answers only inside a context, and listing the GPUs must not leave one on each.
  PrimaryContext borrowed(driver_, device_, name());
  PrimaryContext& context = context_.retained() ? context_ : borrowed;
  MemoryInfo info;
  FOREBAY_RETURN_IF_ERROR(context.Call(driver_.cuMemGetInfo, &info.free, &info.total));
  return info;
}

absl::Status CudaDevice::Synchronize() { return context_.Call(driver_.cuCtxSynchronize); }

absl::StatusOr<Stream> CudaDevice::CreateStream(int priority) {
  CUstream stream = nullptr;
  FOREBAY_RETURN_IF_ERROR(
      context_.Call(driver_.cuStreamCreateWithPriority, &stream, kStreamNonBlocking, priority));
  return Stream{stream};
}

absl::Status CudaDevice::DestroyStream(Stream stream) {
  return context_.Call(driver_.cuStreamDestroy, Native(stream));
}

absl::StatusOr<StreamInfo> CudaDevice::InspectStream(Stream stream) {
  StreamInfo info{.per_thread = ToAddress(stream) == kPerThreadStream};

  // While a blocking stream is capturing, the legacy stream is unusable, and says so by this error.
  CaptureStatus status = CaptureStatus::kNone;
  FOREBAY_ASSIGN_OR_RETURN(const bool usable,
                           context_.Ask(Result::kStreamCaptureImplicit, driver_.cuStreamIsCapturing,
                                        Native(stream), &status));
  info.capturing = !usable || status != CaptureStatus::kNone;
  if (info.capturing) return info;  // nothing promises that asking the id is safe in a capture

  unsigned long long id = 0;
  FOREBAY_RETURN_IF_ERROR(context_.Call(driver_.cuStreamGetId, Native(stream), &id));
  info.id = id;
  return info;
}

absl::StatusOr<bool> CudaDevice::QueryStream(Stream stream) {
  return context_.Ask(Result::kNotReady, driver_.cuStreamQuery, Native(stream));
}

absl::Status CudaDevice::SynchronizeStream(Stream stream) {
  return context_.Call(driver_.cuStreamSynchronize, Native(stream));
}

absl::Status CudaDevice::WaitEvent(Stream stream, Event event) {
  return context_.Call(driver_.cuStreamWaitEvent, Native(stream), Native(event), 0U);
}

absl::Status CudaDevice::EnqueueCallback(Stream stream, void (*function)(void*), void* context) {
  return context_.Call(driver_.cuLaunchHostFunc, Native(stream), function, context);
}

absl::StatusOr<Event> CudaDevice::CreateEvent() {
  CUevent event = nullptr;
  FOREBAY_RETURN_IF_ERROR(context_.Call(driver_.cuEventCreate, &event, kEventDisableTiming));
  return reinterpret_cast<Event>(event);
}

absl::Status CudaDevice::DestroyEvent(Event event) {
  return context_.Call(driver_.cuEventDestroy, Native(event));
}

absl::Status CudaDevice::RecordEvent(Event event, Stream stream) {
  return context_.Call(driver_.cuEventRecord, Native(event), Native(stream));
}

absl::StatusOr<bool> CudaDevice::QueryEvent(Event event) {
  return context_.Ask(Result::kNotReady, driver_.cuEventQuery, Native(event));
}

absl::Status CudaDevice::SynchronizeEvent(Event event) {
  return context_.Call(driver_.cuEventSynchronize, Native(event));
}

// ---- Copies ----

absl::StatusOr<Copies*> CudaDevice::copies() { return static_cast<Copies*>(this); }

absl::Status CudaDevice::CopyToDevice(Address to, const void* from, size_t bytes, Stream stream) {
  return context_.Call(driver_.cuMemcpyHtoDAsync, to, from, bytes, Native(stream));
}

absl::Status CudaDevice::CopyToHost(void* to, Address from, size_t bytes, Stream stream) {
  return context_.Call(driver_.cuMemcpyDtoHAsync, to, from, bytes, Native(stream));
}

absl::Status CudaDevice::CopyWithin(Address to, Address from, size_t bytes, Stream stream) {
  return context_.Call(driver_.cuMemcpyDtoDAsync, to, from, bytes, Native(stream));
}

absl::Status CudaDevice::Fill(Address to, uint8_t value, size_t bytes, Stream stream) {
  return context_.Call(driver_.cuMemsetD8Async, to, value, bytes, Native(stream));
}

// ---- Device-wide events ----

absl::StatusOr<DeviceEvents*> CudaDevice::device_events() {
  if (driver_.cuCtxRecordEvent.function == nullptr) return Device::device_events();
  return static_cast<DeviceEvents*>(this);
}

absl::Status CudaDevice::RecordDeviceEvent(Event event) {
  FOREBAY_ASSIGN_OR_RETURN(CUcontext context, context_.Get());
  return context_.Call(driver_.cuCtxRecordEvent, context, Native(event));
}

// ---- Virtual memory ----

absl::StatusOr<VirtualMemory*> CudaDevice::virtual_memory() {
  if (!has_virtual_memory_) return Device::virtual_memory();
  return static_cast<VirtualMemory*>(this);
}

absl::StatusOr<Address> CudaDevice::Reserve(size_t bytes) {
  CUdeviceptr address = 0;
  FOREBAY_RETURN_IF_ERROR(context_.Call(driver_.cuMemAddressReserve, &address, bytes,
                                        traits().granularity, CUdeviceptr{0}, kNoFlags));
  return Address{address};
}

absl::Status CudaDevice::Unreserve(Range range) {
  return context_.Call(driver_.cuMemAddressFree, range.begin, range.size());
}

absl::StatusOr<VirtualMemory::Handle> CudaDevice::Create(size_t bytes) {
  CUmemGenericAllocationHandle handle = 0;
  FOREBAY_RETURN_IF_ERROR(
      context_.Call(driver_.cuMemCreate, &handle, bytes, &handle_properties_, kNoFlags));
  return Handle{handle};
}

absl::Status CudaDevice::Release(Handle handle) {
  return context_.Call(driver_.cuMemRelease, Native(handle));
}

absl::Status CudaDevice::Map(Range range, Handle handle) {
  return context_.Call(driver_.cuMemMap, range.begin, range.size(), /*offset=*/size_t{0},
                       Native(handle), kNoFlags);
}

absl::Status CudaDevice::SetAccess(Range range) {
  const AccessDescription access{.location = handle_properties_.location};
  return context_.Call(driver_.cuMemSetAccess, range.begin, range.size(), &access,
                       /*count=*/size_t{1});
}

absl::Status CudaDevice::Unmap(Range range) {
  return context_.Call(driver_.cuMemUnmap, range.begin, range.size());
}

}  // namespace forebay::cuda
