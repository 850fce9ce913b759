// Options override a plug-in's traits: min_chunk_size its min_chunk, extra_padding its padding,
// max_chunk_size its max_chunk, and the two _in_mb sizes and the fraction its initial_chunk and
// later_chunk. A pool takes less than those when there is no room, and more for a larger request.
// It asks for multiples of 2 MiB, or of as little as 16 KiB if the plug-in's sizes need that.
//
// For a plug-in with no streams, those that Forebay makes are host threads, and any other is
// refused.
#include "device/plugin/plugin_device.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "device/host/host_memory.h"
#include "device/host/threaded_device.h"
#include "device/properties.h"

// Calls the plug-in's function for this device.
#define FOREBAY_CALL(function, ...) \
  port_.Call(#function, port_.plugin.function __VA_OPT__(, ) __VA_ARGS__)

namespace forebay::plugin {
namespace {

constexpr size_t kLeastMinChunk = 16;

struct Port {
  const forebay_plugin& plugin;
  int ordinal;
  std::string device_name;

  template <class Function, class... Args>
  absl::Status Call(const char* call, Function function, Args... args) const {
    return StatusOf(plugin, function(ordinal, args...), call, device_name);
  }
};

class Source final : public MemorySource {
 public:
  Source(const Port& port, forebay_memory_kind kind, size_t alignment)
      : port_(port), kind_(kind), alignment_(alignment) {}

  absl::StatusOr<Address> Allocate(size_t bytes) override {
    void* pointer = nullptr;
    FOREBAY_RETURN_IF_ERROR(FOREBAY_CALL(allocate, kind_, bytes, &pointer));
    const Address address = ToAddress(pointer);
    if (address != 0 && address % alignment_ == 0) return address;
    if (address != 0) Free(At(address, bytes)).IgnoreError();
    return Error(FOREBAY_DEVICE_ERROR,
                 "allocate gave %#x on %s, which is null or not aligned to its min_chunk of %d",
                 address, port_.device_name, alignment_);
  }

  absl::Status Free(Range allocation) override {
    return FOREBAY_CALL(free, kind_, ToPointer(allocation.begin), allocation.size());
  }

  absl::StatusOr<MemoryInfo> Memory() override {
    if (kind_ == FOREBAY_PINNED_MEMORY) return host::MemoryOfTheHost();
    MemoryInfo info;
    FOREBAY_RETURN_IF_ERROR(FOREBAY_CALL(memory_info, &info.free, &info.total));
    return info;
  }

 private:
  const Port& port_;
  const forebay_memory_kind kind_;
  const size_t alignment_;
};

// All that needs no stream. `Base` decides where streams come from.
template <class Base>
class PluginDevice : public Base, private OnChipMemory {
 public:
  PluginDevice(const DeviceTraits& traits, Port port, uint32_t features)
      : Base(traits), port_(std::move(port)), features_(features) {}

  absl::StatusOr<Address> Allocate(size_t bytes) override { return own_.Allocate(bytes); }
  absl::Status Free(Range allocation) override { return own_.Free(allocation); }
  absl::StatusOr<MemoryInfo> Memory() override { return own_.Memory(); }

  absl::Status Describe(forebay_properties& properties) override {
    if (port_.plugin.get_properties == nullptr) return absl::OkStatus();
    return FOREBAY_CALL(get_properties, &properties);
  }

  absl::StatusOr<MemorySource*> pinned_memory() override {
    return (features_ & FOREBAY_FEATURE_PINNED) != 0 ? &pinned_ : Base::pinned_memory();
  }
  absl::StatusOr<MemorySource*> managed_memory() override {
    return (features_ & FOREBAY_FEATURE_MANAGED) != 0 ? &managed_ : Base::managed_memory();
  }
  absl::StatusOr<OnChipMemory*> on_chip_memory() override {
    if (port_.plugin.set_bank_size == nullptr) return Base::on_chip_memory();
    return static_cast<OnChipMemory*>(this);
  }

 protected:
  const Port port_;

 private:
  absl::StatusOr<bool> SetBankSize(forebay_bank_size size) override {
    int ignored = 0;
    FOREBAY_RETURN_IF_ERROR(FOREBAY_CALL(set_bank_size, size, &ignored));
    return ignored == 0;
  }
  absl::StatusOr<bool> SetCachePreference(void* kernel,
                                          forebay_cache_preference preference) override {
    int ignored = 0;
    FOREBAY_RETURN_IF_ERROR(FOREBAY_CALL(set_cache_preference, kernel, preference, &ignored));
    return ignored == 0;
  }

  const uint32_t features_;
  Source own_{port_, FOREBAY_DEVICE_MEMORY, Base::traits().min_chunk};
  Source pinned_{port_, FOREBAY_PINNED_MEMORY, Base::traits().min_chunk};
  Source managed_{port_, FOREBAY_MANAGED_MEMORY, Base::traits().min_chunk};
};

// A plug-in's event is recorded once, as OpenCL's and SYCL's are. So an Event here is a cell that
// holds the latest.
class StreamingDevice final : public PluginDevice<Device>, private Copies {
 public:
  using PluginDevice::PluginDevice;

  absl::Status Synchronize() override { return FOREBAY_CALL(synchronize); }

  absl::StatusOr<Stream> CreateStream(int priority) override {
    Stream stream = nullptr;
    FOREBAY_RETURN_IF_ERROR(FOREBAY_CALL(create_stream, priority, &stream));
    return stream;
  }
  absl::Status DestroyStream(Stream stream) override {
    return FOREBAY_CALL(destroy_stream, stream);
  }
  absl::StatusOr<StreamInfo> InspectStream(Stream stream) override {
    StreamInfo info;
    FOREBAY_RETURN_IF_ERROR(FOREBAY_CALL(stream_id, stream, &info.id));
    return info;
  }
  absl::StatusOr<bool> QueryStream(Stream stream) override {
    if (port_.plugin.query_stream == nullptr) return Lacks("querying a stream");
    int idle = 0;
    FOREBAY_RETURN_IF_ERROR(FOREBAY_CALL(query_stream, stream, &idle));
    return idle != 0;
  }
  absl::Status SynchronizeStream(Stream stream) override {
    FOREBAY_ASSIGN_OR_RETURN(const Record record, RecordOn(stream));
    return FOREBAY_CALL(synchronize_event, record.get());
  }
  absl::Status WaitEvent(Stream stream, Event event) override {
    const Record record = Latest(event);
    return record ? FOREBAY_CALL(wait_event, stream, record.get()) : absl::OkStatus();
  }
  absl::Status EnqueueCallback(Stream stream, void (*function)(void*), void* context) override {
    return FOREBAY_CALL(enqueue, stream, function, context);
  }

  absl::StatusOr<Event> CreateEvent() override { return reinterpret_cast<Event>(new Record); }
  absl::Status DestroyEvent(Event event) override {
    delete &CellOf(event);
    return absl::OkStatus();
  }
  absl::Status RecordEvent(Event event, Stream stream) override {
    FOREBAY_ASSIGN_OR_RETURN(Record record, RecordOn(stream));  // outlives the lock
    const std::lock_guard lock(cells_mutex_);
    CellOf(event).swap(record);
    return absl::OkStatus();
  }
  absl::StatusOr<bool> QueryEvent(Event event) override {
    const Record record = Latest(event);
    if (!record) return true;
    int complete = 0;
    FOREBAY_RETURN_IF_ERROR(FOREBAY_CALL(query_event, record.get(), &complete));
    return complete != 0;
  }
  absl::Status SynchronizeEvent(Event event) override {
    const Record record = Latest(event);
    return record ? FOREBAY_CALL(synchronize_event, record.get()) : absl::OkStatus();
  }

  absl::StatusOr<Copies*> copies() override {
    if (port_.plugin.copy == nullptr) return Device::copies();
    return static_cast<Copies*>(this);
  }

 private:
  using Record = std::shared_ptr<void>;

  static Record& CellOf(Event event) { return *reinterpret_cast<Record*>(event); }

  Record Latest(Event event) {
    const std::lock_guard lock(cells_mutex_);
    return CellOf(event);
  }

  absl::StatusOr<Record> RecordOn(Stream stream) {
    void* event = nullptr;
    FOREBAY_RETURN_IF_ERROR(FOREBAY_CALL(record_event, stream, &event));
    if (event == nullptr) {
      return Error(FOREBAY_DEVICE_ERROR, "record_event gave a null event on %s", port_.device_name);
    }
    return Record(event, [this](void* done) { port_.plugin.release_event(port_.ordinal, done); });
  }

  absl::Status CopyToDevice(Address to, const void* from, size_t bytes, Stream stream) override {
    return FOREBAY_CALL(copy, FOREBAY_TO_DEVICE, ToPointer(to), from, bytes, stream);
  }
  absl::Status CopyToHost(void* to, Address from, size_t bytes, Stream stream) override {
    return FOREBAY_CALL(copy, FOREBAY_TO_HOST, to, ToPointer(from), bytes, stream);
  }
  absl::Status CopyWithin(Address to, Address from, size_t bytes, Stream stream) override {
    return FOREBAY_CALL(copy, FOREBAY_WITHIN_DEVICE, ToPointer(to), ToPointer(from), bytes, stream);
  }
  absl::Status Fill(Address to, uint8_t value, size_t bytes, Stream stream) override {
    return FOREBAY_CALL(fill, ToPointer(to), value, bytes, stream);
  }

  std::mutex cells_mutex_;
};

// Allocations are multiples of it, so it should round the plug-in's own sizes little, or not at
// all.
size_t GranularityFor(const DeviceTraits& traits) {
  constexpr size_t kLeast = 16 * kKiB;  // no fit can use less of a chunk
  size_t unit =
      size_t{1} << std::countr_zero(traits.granularity | traits.initial_chunk | traits.later_chunk);
  if (traits.max_chunk != 0) unit = std::min(unit, std::bit_floor(traits.max_chunk) / 64);
  return std::max({unit, kLeast, traits.min_chunk});
}

absl::StatusOr<DeviceTraits> TraitsFrom(const Port& port, const forebay_plugin_traits& given) {
  DeviceTraits traits;
  traits.backend = port.plugin.name;
  traits.ordinal = port.ordinal;
  traits.recycles_stream_ids = port.plugin.stream_id != nullptr;
  if (given.min_chunk != 0) traits.min_chunk = given.min_chunk;
  if (!std::has_single_bit(traits.min_chunk) || traits.min_chunk < kLeastMinChunk) {
    return Error(FOREBAY_DEVICE_ERROR,
                 "%s has a min_chunk of %d; it must be a power of two from %d", port.device_name,
                 traits.min_chunk, kLeastMinChunk);
  }
  traits.padding = given.padding;
  traits.max_chunk = given.max_chunk;
  traits.initial_chunk = given.initial_chunk;
  traits.later_chunk = given.later_chunk;
  traits.granularity = GranularityFor(traits);

  forebay_properties properties = UnknownProperties();
  if (port.plugin.get_properties != nullptr) {
    FOREBAY_RETURN_IF_ERROR(port.Call("get_properties", port.plugin.get_properties, &properties));
  }
  properties.name[sizeof properties.name - 1] = '\0';
  traits.description = properties.name[0] != '\0' ? properties.name : "A plug-in's device";
  return traits;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const forebay_plugin& plugin, int ordinal) {
  const Port port{plugin, ordinal, absl::StrFormat("%s:%d", plugin.name, ordinal)};
  forebay_plugin_traits given{};
  if (plugin.get_traits != nullptr) {
    FOREBAY_RETURN_IF_ERROR(port.Call("get_traits", plugin.get_traits, &given));
  }
  FOREBAY_ASSIGN_OR_RETURN(const DeviceTraits traits, TraitsFrom(port, given));
  if (plugin.create_stream == nullptr) {
    return std::make_unique<PluginDevice<host::ThreadedDevice>>(traits, port, given.features);
  }
  return std::make_unique<StreamingDevice>(traits, port, given.features);
}

absl::Status StatusOf(const forebay_plugin& plugin, const forebay_status& result, const char* call,
                      const std::string& where) {
  const uint32_t number = NumberOf(result);
  if (number == FOREBAY_OK) return absl::OkStatus();
  // The other statuses tell the allocator things that a plug-in cannot mean.
  const bool passes = number == FOREBAY_OUT_OF_MEMORY || number == FOREBAY_INVALID_ARGUMENT ||
                      number == FOREBAY_UNAVAILABLE || number == FOREBAY_UNIMPLEMENTED;
  const char* cause = plugin.last_error != nullptr ? plugin.last_error() : nullptr;
  if (cause == nullptr || *cause == '\0') {
    cause = number == FOREBAY_OUT_OF_MEMORY ? "out of memory" : "the plug-in gave no cause";
  }
  return Error(passes ? result : FOREBAY_DEVICE_ERROR, "%s failed on %s: %s", call, where, cause);
}

}  // namespace forebay::plugin

#undef FOREBAY_CALL
