// Entry points for memory: plain allocations of each kind, copies and virtual memory.

#include <algorithm>
#include <bit>

#include "tests/cuda/stand_in/state.h"

namespace forebay::cuda {

using stand_in::Check;
using stand_in::Enter;
using stand_in::Gpu;
using stand_in::Require;
using stand_in::State;
using stand_in::StreamState;

namespace {

using Kind = stand_in::Allocation::Kind;

constexpr unsigned kHostAllocFlags = 0x7;
constexpr size_t kPitchUnit = 512;

Range RangeOf(CUdeviceptr address, size_t bytes) { return {address, address + bytes}; }

CUdeviceptr AllocateNow(State& state, const stand_in::Allocation& allocation) {
  state.ForbidUnsafeCall();
  return stand_in::Allocate(state, state.Current(), allocation);
}

void FreeNow(State& state, CUdeviceptr address, bool pinned) {
  state.ForbidUnsafeCall();
  Gpu& gpu = state.Current();
  if (address == 0) return;
  const auto found = gpu.allocations.find(address);
  Require(found != gpu.allocations.end(), kInvalidValue, "not an allocation of this context");
  Require((found->second.kind == Kind::kPinned) == pinned, kInvalidValue,
          "that kind has another call to free it");
  stand_in::Free(state, gpu, address);
}

// Outside a capture, a copy from or to pageable memory may make the host wait.
const StreamState& QueueHostCopy(State& state, CUstream handle, const void* host) {
  const StreamState& stream = state.QueueOn(handle);
  const bool pageable = std::ranges::all_of(state.gpus, [&](const auto& gpu) {
    return gpu->sim->AllocationAt(ToAddress(host)).size() == 0;
  });
  if (pageable && stream.capture == nullptr) state.ForbidUnsafeCall();
  return stream;
}

void RequireVirtualMemory(const State& state) {
  Require(state.settings.virtual_memory, kNotSupported, "the device has no virtual memory");
}

// The current GPU, for a call that manages virtual memory.
SimDevice& VirtualMemoryOf(State& state, unsigned long long flags = 0) {
  RequireVirtualMemory(state);
  Require(flags == 0, kInvalidValue, "flags must be 0");
  state.ForbidUnsafeCall();
  return *state.Current().sim;
}

Gpu& GpuAt(State& state, const Location& location) {
  Require(location.type == LocationType::kDevice, kInvalidValue, "the location is not a device");
  Gpu& primary = state.FindGpu(location.ordinal);
  const bool is_current =
      stand_in::ThisThread().depth > 0 && state.Current().ordinal == primary.ordinal;
  return is_current ? state.Current() : primary;
}

Gpu& GpuFor(State& state, const AllocationProperties& properties) {
  const bool shareable = state.settings.shareable_handles;
  Require(properties.type == AllocationType::kPinned, kInvalidValue, "the type is not pinned");
  Require(properties.win32_metadata == nullptr, kInvalidValue, "this is not Windows");
  Require(properties.handle_types == HandleType::kNone ||
              (shareable && properties.handle_types == HandleType::kPosixFd),
          kNotSupported, "the device lacks that handle type");
  Require(shareable || properties.rdma_capable == 0, kNotSupported, "the device lacks RDMA");
  return GpuAt(state, properties.location);
}

}  // namespace

MemorySource& stand_in::SourceOf(const Gpu& gpu, Kind kind) {
  if (kind == Kind::kDevice) return *gpu.sim;
  return *Check(kind == Kind::kPinned ? gpu.sim->pinned_memory() : gpu.sim->managed_memory());
}

Address stand_in::Allocate(State& state, Gpu& gpu, Allocation allocation) {
  Require(allocation.bytes > 0, kInvalidValue, "the size is 0");
  const Address address = Check(SourceOf(gpu, allocation.kind).Allocate(allocation.bytes));
  allocation.id = state.NextSerial();
  gpu.allocations[address] = allocation;
  return address;
}

void stand_in::Free(State& state, Gpu& gpu, Address address) {
  const Allocation& allocation = gpu.allocations.at(address);
  state.BeforeHostWait();
  Check(SourceOf(gpu, allocation.kind).Free(RangeOf(address, allocation.bytes)));
  gpu.allocations.erase(address);
}

Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  return Enter(__func__, [&](State& state) {
    state.ForbidUnsafeCall();
    const MemoryInfo info = Check(state.Current().sim->Memory());
    *free = info.free;
    *total = info.total;
  });
}

Result cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
  return Enter(__func__, [&](State& state) {
    Require(address != nullptr, kInvalidValue, "the result is required");
    *address = AllocateNow(state, {.bytes = bytes});
  });
}

Result cuMemAllocPitch_v2(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                          unsigned element) {
  return Enter(__func__, [&](State& state) {
    Require(address != nullptr && pitch != nullptr, kInvalidValue, "the results are required");
    Require(element == 4 || element == 8 || element == 16, kInvalidValue, "bad element size");
    size_t bytes = 0;
    if (width > SIZE_MAX - kPitchUnit ||
        __builtin_mul_overflow(RoundUp(width, kPitchUnit), height, &bytes)) {
      throw stand_in::Failure{Result::kOutOfMemory};
    }
    *address = AllocateNow(state, {.bytes = bytes});
    *pitch = RoundUp(width, kPitchUnit);
  });
}

Result cuMemFree_v2(CUdeviceptr address) {
  return Enter(__func__, [&](State& state) { FreeNow(state, address, /*pinned=*/false); });
}

Result cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return Enter(__func__, [&](State& state) {
    Require(flags <= kHostAllocFlags, kInvalidValue, "unknown flags");
    *pointer =
        ToPointer(AllocateNow(state, {.bytes = bytes, .kind = Kind::kPinned, .flags = flags}));
  });
}

Result cuMemAllocHost_v2(void** pointer, size_t bytes) { return cuMemHostAlloc(pointer, bytes, 0); }

Result cuMemFreeHost(void* pointer) {
  return Enter(__func__,
               [&](State& state) { FreeNow(state, ToAddress(pointer), /*pinned=*/true); });
}

Result cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned flags) {
  return Enter(__func__, [&](State& state) {
    Require(state.settings.managed_memory, kNotSupported, "the device has no managed memory");
    Require(flags == kAttachGlobal || flags == kAttachToHost, kInvalidValue, "unknown flags");
    *address = AllocateNow(state, {.bytes = bytes, .kind = Kind::kManaged});
  });
}

// An array's handle is the address of its memory.
Result cuArrayCreate_v2(CUarray* array, const ArrayDescription* shape) {
  return Enter(__func__, [&](State& state) {
    Require(shape->format == ArrayFormat::kFloat, kNotSupported, "only floats are modelled");
    const size_t floats = shape->width * std::max<size_t>(shape->height, 1) * shape->channels;
    *array = static_cast<CUarray>(ToPointer(AllocateNow(state, {.bytes = floats * sizeof(float)})));
  });
}

Result cuArrayDestroy(CUarray array) {
  return Enter(__func__, [&](State& state) { FreeNow(state, ToAddress(array), /*pinned=*/false); });
}

Result cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t bytes, CUstream handle) {
  return Enter(__func__, [&](State& state) {
    const StreamState& stream = QueueHostCopy(state, handle, from);
    Check(stream.gpu->sim->CopyToDevice(to, from, bytes, stream.sim));
  });
}

Result cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t bytes, CUstream handle) {
  return Enter(__func__, [&](State& state) {
    const StreamState& stream = QueueHostCopy(state, handle, to);
    Check(stream.gpu->sim->CopyToHost(to, from, bytes, stream.sim));
  });
}

Result cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream handle) {
  return Enter(__func__, [&](State& state) {
    const StreamState& stream = state.QueueOn(handle);
    Check(stream.gpu->sim->CopyWithin(to, from, bytes, stream.sim));
  });
}

Result cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream handle) {
  return Enter(__func__, [&](State& state) {
    const StreamState& stream = state.QueueOn(handle);
    Check(stream.gpu->sim->Fill(to, value, bytes, stream.sim));
  });
}

Result cuMemGetAllocationGranularity(size_t* granularity, const AllocationProperties* properties,
                                     Granularity option) {
  return Enter(__func__, [&](State& state) {
    RequireVirtualMemory(state);
    Require(option == Granularity::kMinimum, kInvalidValue, "unknown option");
    *granularity = GpuFor(state, *properties).sim->traits().granularity;
  });
}

Result cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t alignment,
                           CUdeviceptr /*hint*/, unsigned long long flags) {
  return Enter(__func__, [&](State& state) {
    SimDevice& sim = VirtualMemoryOf(state, flags);
    Require(std::popcount(alignment) <= 1, kInvalidValue, "the alignment is not a power of two");
    Require(alignment <= sim.traits().granularity, kNotSupported, "that alignment is not modelled");
    *address = Check(sim.Reserve(bytes));
    state.reservations.push_back(RangeOf(*address, bytes));
  });
}

Result cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  return Enter(__func__, [&](State& state) {
    Check(VirtualMemoryOf(state).Unreserve(RangeOf(address, bytes)));
    std::erase(state.reservations, RangeOf(address, bytes));
  });
}

Result cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                   const AllocationProperties* properties, unsigned long long flags) {
  return Enter(__func__, [&](State& state) {
    SimDevice& sim = VirtualMemoryOf(state, flags);
    Require(&GpuFor(state, *properties) == &state.Current(), kInvalidDevice,
            "the location is not the current device");
    state.latest_handle_properties = *properties;
    *handle = static_cast<CUmemGenericAllocationHandle>(Check(sim.Create(bytes)));
    if (properties->handle_types == HandleType::kPosixFd) {
      state.Current().exportable_handles.insert(VirtualMemory::Handle{*handle});
    }
  });
}

Result cuMemRelease(CUmemGenericAllocationHandle handle) {
  return Enter(__func__, [&](State& state) {
    SimDevice& sim = VirtualMemoryOf(state);
    if (!state.Current().retained_handles.extract(VirtualMemory::Handle{handle}).empty()) return;
    Check(sim.Release(VirtualMemory::Handle{handle}));
    state.Current().exportable_handles.erase(VirtualMemory::Handle{handle});
  });
}

Result cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return Enter(__func__, [&](State& state) {
    SimDevice& sim = VirtualMemoryOf(state, flags);
    Require(offset == 0, kNotSupported, "the offset must be 0");
    Check(sim.Map(RangeOf(address, bytes), VirtualMemory::Handle{handle}));
    state.Current().mappings[address] = {bytes, VirtualMemory::Handle{handle}};
  });
}

Result cuMemSetAccess(CUdeviceptr address, size_t bytes, const AccessDescription* descriptions,
                      size_t count) {
  return Enter(__func__, [&](State& state) {
    SimDevice& sim = VirtualMemoryOf(state);
    Require(count == 1 && descriptions->access == Access::kReadWrite, kNotSupported,
            "only read-write access for one device is modelled");
    SimDevice& user = *GpuAt(state, descriptions->location).sim;
    Require(&user == &sim || state.settings.peer_access, kInvalidDevice,
            "that device has no path to the memory");
    const Range range = RangeOf(address, bytes);
    Check(&user == &sim ? sim.SetAccess(range) : sim.Grant(range, user));
  });
}

Result cuMemUnmap(CUdeviceptr address, size_t bytes) {
  return Enter(__func__, [&](State& state) {
    Check(VirtualMemoryOf(state).Unmap(RangeOf(address, bytes)));
    state.Current().mappings.erase(address);
  });
}

}  // namespace forebay::cuda
