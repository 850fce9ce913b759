// All that Forebay asks of a device. Every call is thread-safe, and leaves the calling thread's
// current device as it found it. Running out of device memory is FOREBAY_OUT_OF_MEMORY; a driver
// that has shut down is FOREBAY_UNAVAILABLE; any other vendor error is FOREBAY_DEVICE_ERROR.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "device/address.h"
#include "device/status.h"

namespace forebay {

// The vendor's own handles. A null Stream is the device's default stream.
using Stream = void*;
using Event = struct OpaqueEvent*;

struct DeviceTraits {
  std::string backend;  // "cuda"
  int ordinal = 0;
  std::string description;
  size_t min_chunk = 256;         // smallest block, and the alignment of Allocate; a power of two
  size_t padding = 0;             // to add to each request
  size_t granularity = 2 * kMiB;  // the unit in which the device spends memory; a power of two
  bool survives_fork = false;     // a forked child may go on using the device and its memory
};

struct MemoryInfo {
  size_t total = 0;
  size_t free = 0;
};

struct StreamInfo {
  uint64_t id = 0;          // never reused in this process, unlike a handle; unset while capturing
  bool capturing = false;   // its work is going into a graph
  bool per_thread = false;  // the handle means another stream on each thread
};

// Capability: copies and fills, queued on a stream. Host memory must outlive the work.
class Copies {
 public:
  virtual absl::Status CopyToDevice(Address to, const void* from, size_t bytes, Stream stream) = 0;
  virtual absl::Status CopyToHost(void* to, Address from, size_t bytes, Stream stream) = 0;
  virtual absl::Status CopyWithin(Address to, Address from, size_t bytes, Stream stream) = 0;
  virtual absl::Status Fill(Address to, uint8_t value, size_t bytes, Stream stream) = 0;

 protected:
  ~Copies() = default;
};

// Capability: an event that completes when the work now queued on every stream has.
class DeviceEvents {
 public:
  virtual absl::Status RecordDeviceEvent(Event event) = 0;

 protected:
  ~DeviceEvents() = default;
};

// Capability: addresses and physical memory, managed apart. Addresses and sizes are multiples of
// the device's granularity.
class VirtualMemory {
 public:
  enum class Handle : uint64_t {};

  virtual absl::StatusOr<Address> Reserve(size_t bytes) = 0;
  // Takes a whole reservation, with nothing mapped in it.
  virtual absl::Status Unreserve(Range range) = 0;

  virtual absl::StatusOr<Handle> Create(size_t bytes) = 0;
  // The memory goes back to the device once its last mapping is gone too.
  virtual absl::Status Release(Handle handle) = 0;

  // Maps a whole handle. It may be mapped at several addresses at once.
  virtual absl::Status Map(Range range, Handle handle) = 0;
  // Makes whole, adjacent mappings readable and writable by this device.
  virtual absl::Status SetAccess(Range range) = 0;
  // Takes exactly one mapping. It does not wait: work that uses the range must be complete.
  virtual absl::Status Unmap(Range range) = 0;

 protected:
  ~VirtualMemory() = default;
};

class Device {
 public:
  explicit Device(DeviceTraits traits) : traits_(std::move(traits)) {}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  const DeviceTraits& traits() const { return traits_; }
  std::string name() const { return absl::StrFormat("%s:%d", traits_.backend, traits_.ordinal); }

  virtual absl::StatusOr<Address> Allocate(size_t bytes) = 0;
  // Takes a whole allocation that no work is using. It may wait for the device all the same.
  virtual absl::Status Free(Range allocation) = 0;
  virtual absl::StatusOr<MemoryInfo> Memory() = 0;
  virtual absl::Status Synchronize() = 0;

  // The stream is not ordered with the default stream. Lower priorities run first.
  virtual absl::StatusOr<Stream> CreateStream(int priority) = 0;
  // Does not wait. Queued work still runs, and events recorded on the stream still complete.
  virtual absl::Status DestroyStream(Stream stream) = 0;
  // Safe during a capture.
  virtual absl::StatusOr<StreamInfo> InspectStream(Stream stream) = 0;
  // Whether all work queued on the stream is complete.
  virtual absl::StatusOr<bool> QueryStream(Stream stream) = 0;
  virtual absl::Status SynchronizeStream(Stream stream) = 0;
  // Later work on the stream waits for the event's latest record, as of this call.
  virtual absl::Status WaitEvent(Stream stream, Event event) = 0;
  virtual absl::Status EnqueueCallback(Stream stream, void (*function)(void*), void* context) = 0;

  // An event that was never recorded is complete. A pending one may be recorded again or destroyed.
  virtual absl::StatusOr<Event> CreateEvent() = 0;
  virtual absl::Status DestroyEvent(Event event) = 0;
  virtual absl::Status RecordEvent(Event event, Stream stream) = 0;
  virtual absl::StatusOr<bool> QueryEvent(Event event) = 0;
  virtual absl::Status SynchronizeEvent(Event event) = 0;

  // Capabilities live as long as the device.
  virtual absl::StatusOr<Copies*> copies() { return Lacks("copying"); }
  virtual absl::StatusOr<DeviceEvents*> device_events() { return Lacks("a device-wide event"); }
  virtual absl::StatusOr<VirtualMemory*> virtual_memory() { return Lacks("virtual memory"); }

 protected:
  absl::Status Lacks(const char* what) const {
    return Error(FOREBAY_UNIMPLEMENTED, "%s is not implemented on the %s device", what,
                 traits_.backend);
  }

 private:
  DeviceTraits traits_;
};

// A family of devices behind one driver.
class Backend {
 public:
  virtual ~Backend() = default;

  // The first call opens the driver. FOREBAY_UNAVAILABLE says why there is none.
  virtual absl::StatusOr<int> DeviceCount() = 0;
  // The back end owns its devices. FOREBAY_UNKNOWN_DEVICE for an ordinal that it lacks.
  virtual absl::StatusOr<Device*> Open(int ordinal) = 0;
  // The calling thread's current device; 0 if it never chose one.
  virtual absl::StatusOr<int> CurrentDevice() = 0;
  virtual absl::Status SetCurrentDevice(int ordinal) = 0;
};

}  // namespace forebay
