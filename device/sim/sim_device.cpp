// The simulated driver's entry points: one lock, the counters, and the parts put together.
#include "device/sim/sim_device.h"

#include <cmath>
#include <cstring>
#include <initializer_list>
#include <mutex>
#include <type_traits>
#include <utility>

#include "device/sim/address_space.h"
#include "device/sim/checker.h"
#include "device/sim/common.h"
#include "device/sim/memory.h"
#include "device/sim/streams.h"

namespace forebay::sim {
namespace {

// Leaves room for several pools, which reserve a few times the capacity each.
constexpr uint64_t kLargestCapacity = uint64_t{1} << 46;

enum CallTraits : uint8_t {
  kPlain = 0,
  kMemoryCall = 1,
  kEventCall = 2,
  kEndsCapture = 4,  // of any stream, as in CUDA's global capture mode
};

absl::Status Validate(const forebay_sim_config& config) {
  if (config.capacity_bytes == 0 || config.capacity_bytes > kLargestCapacity) {
    return Error(FOREBAY_INVALID_ARGUMENT,
                 "the sim device's capacity must be from 1 byte to 64 TiB, not %d bytes",
                 config.capacity_bytes);
  }
  if (!std::isfinite(config.price_scale) || config.price_scale < 0) {
    return Error(FOREBAY_INVALID_ARGUMENT,
                 "the sim device's price_scale must be finite and not negative, not %g",
                 config.price_scale);
  }
  for (const auto& [name, value] : {std::pair{"virtual_memory", config.virtual_memory},
                                    std::pair{"real_bytes", config.real_bytes}}) {
    if (value == 0 || value == 1) continue;
    return Error(FOREBAY_INVALID_ARGUMENT, "the sim device's %s must be 0 or 1, not %d", name,
                 value);
  }
  return absl::OkStatus();
}

class Driver final : public SimDevice {
 public:
  Driver(const forebay_sim_config& config, int ordinal, std::unique_ptr<AddressSpace> addresses)
      : SimDevice({.backend = "sim",
                   .ordinal = ordinal,
                   .description = config.real_bytes ? "Simulated GPU, with real bytes"
                                                    : "Simulated GPU, accounts only",
                   .granularity = kGranularity}),
        config_(config),
        memory_(config.capacity_bytes, std::move(addresses)),
        streams_(config, violations_) {}

  absl::StatusOr<Address> Allocate(size_t bytes) override {
    return Call("Allocate", kMemoryCall | kEndsCapture, [&] { return memory_.Allocate(bytes); });
  }
  absl::Status Free(Range allocation) override {
    return Call("Free", kMemoryCall | kEndsCapture, [&] {
      FOREBAY_RETURN_IF_ERROR(memory_.CheckIsAllocation(allocation));
      streams_.Synchronize();
      checker_.Withdraw("Free", allocation);
      return Forget(memory_.Free(allocation));
    });
  }
  absl::StatusOr<MemoryInfo> Memory() override {
    return Call("Memory", kPlain, [&]() -> absl::StatusOr<MemoryInfo> {
      return MemoryInfo{memory_.capacity(), memory_.capacity() - memory_.held()};
    });
  }
  absl::Status Synchronize() override {
    return Call("Synchronize", kEndsCapture, [&] {
      streams_.Synchronize();
      return absl::OkStatus();
    });
  }

  absl::StatusOr<Stream> CreateStream(int /*priority*/) override {
    return Call("CreateStream", kPlain,
                [&] { return absl::StatusOr<Stream>(streams_.CreateStream()); });
  }
  absl::Status DestroyStream(Stream stream) override {
    return Call("DestroyStream", kPlain, [&] { return streams_.DestroyStream(stream); });
  }
  absl::StatusOr<StreamInfo> InspectStream(Stream stream) override {
    return Call("InspectStream", kPlain, [&] { return streams_.InspectStream(stream); });
  }
  absl::StatusOr<bool> QueryStream(Stream stream) override {
    return Call("QueryStream", kEventCall | kEndsCapture,
                [&] { return streams_.QueryStream(stream); });
  }
  absl::Status SynchronizeStream(Stream stream) override {
    return Call("SynchronizeStream", kEndsCapture,
                [&] { return streams_.SynchronizeStream(stream); });
  }
  absl::Status WaitEvent(Stream stream, Event event) override {
    return Call("WaitEvent", kEventCall, [&] { return streams_.WaitEvent(stream, event); });
  }
  absl::Status EnqueueCallback(Stream stream, void (*function)(void*), void* context) override {
    if (!function) return Error(FOREBAY_INVALID_ARGUMENT, "the callback is null");
    return Enqueue("EnqueueCallback", stream, {}, [=, this] {
      in_callback_ = true;
      function(context);
      in_callback_ = false;
    });
  }

  absl::StatusOr<Event> CreateEvent() override {
    return Call("CreateEvent", kPlain,
                [&] { return absl::StatusOr<Event>(streams_.CreateEvent()); });
  }
  absl::Status DestroyEvent(Event event) override {
    return Call("DestroyEvent", kPlain, [&] { return streams_.DestroyEvent(event); });
  }
  absl::Status RecordEvent(Event event, Stream stream) override {
    return Call("RecordEvent", kEventCall, [&] { return streams_.RecordEvent(event, stream); });
  }
  absl::Status RecordDeviceEvent(Event event) override {
    return Call("RecordDeviceEvent", kEventCall | kEndsCapture,
                [&] { return streams_.RecordDeviceEvent(event); });
  }
  absl::StatusOr<bool> QueryEvent(Event event) override {
    return Call("QueryEvent", kEventCall | kEndsCapture,
                [&] { return streams_.QueryEvent(event); });
  }
  absl::Status SynchronizeEvent(Event event) override {
    return Call("SynchronizeEvent", kEndsCapture, [&] { return streams_.SynchronizeEvent(event); });
  }

  absl::StatusOr<Copies*> copies() override { return config_.real_bytes ? this : Device::copies(); }
  absl::StatusOr<DeviceEvents*> device_events() override { return this; }
  absl::StatusOr<VirtualMemory*> virtual_memory() override {
    return config_.virtual_memory ? this : Device::virtual_memory();
  }

  absl::Status CopyToDevice(Address to, const void* from, size_t bytes, Stream stream) override {
    return Transfer("CopyToDevice", stream, {{to, to + bytes}},
                    [=] { std::memmove(ToPointer(to), from, bytes); });
  }
  absl::Status CopyToHost(void* to, Address from, size_t bytes, Stream stream) override {
    return Transfer("CopyToHost", stream, {{from, from + bytes}},
                    [=] { std::memmove(to, ToPointer(from), bytes); });
  }
  absl::Status CopyWithin(Address to, Address from, size_t bytes, Stream stream) override {
    return Transfer("CopyWithin", stream, {{to, to + bytes}, {from, from + bytes}},
                    [=] { std::memmove(ToPointer(to), ToPointer(from), bytes); });
  }
  absl::Status Fill(Address to, uint8_t value, size_t bytes, Stream stream) override {
    return Transfer("Fill", stream, {{to, to + bytes}},
                    [=] { std::memset(ToPointer(to), value, bytes); });
  }

  absl::StatusOr<Address> Reserve(size_t bytes) override {
    return PageCall("Reserve", [&] { return memory_.Reserve(bytes); });
  }
  absl::Status Unreserve(Range range) override {
    return PageCall("Unreserve", [&] { return memory_.Unreserve(range); });
  }
  absl::StatusOr<Handle> Create(size_t bytes) override {
    return PageCall("Create", [&] { return memory_.Create(bytes); });
  }
  absl::Status Release(Handle handle) override {
    return PageCall("Release", [&] { return Forget(memory_.Release(handle)); });
  }
  absl::Status Map(Range range, Handle handle) override {
    return PageCall("Map", [&] { return memory_.Map(range, handle); });
  }
  absl::Status SetAccess(Range range) override {
    return PageCall("SetAccess", [&] { return memory_.SetAccess(range); });
  }
  absl::Status Unmap(Range range) override {
    return PageCall("Unmap", [&] {
      FOREBAY_RETURN_IF_ERROR(Forget(memory_.Unmap(range)));
      checker_.Withdraw("Unmap", range);
      return absl::OkStatus();
    });
  }

  absl::Status Launch(Stream stream) override {
    return Locked("Launch", [&] {
      FOREBAY_ASSIGN_OR_RETURN(const auto* state, streams_.Find(stream));
      streams_.QueueBufferWork(state->lane->stream_id);
      return absl::OkStatus();
    });
  }
  absl::Status AcquireBuffer(Range buffer, Stream stream) override {
    return Locked("AcquireBuffer", [&] {
      FOREBAY_ASSIGN_OR_RETURN(const auto* state, streams_.Find(stream));
      checker_.Acquire(buffer, memory_.Resolve(buffer), state->lane);
      streams_.QueueBufferWork(state->lane->stream_id);
      return absl::OkStatus();
    });
  }
  absl::Status UseBuffer(Address buffer, Stream stream) override {
    return Locked("UseBuffer", [&] {
      FOREBAY_ASSIGN_OR_RETURN(const auto* state, streams_.Find(stream));
      FOREBAY_RETURN_IF_ERROR(checker_.Use(buffer, state->lane));
      streams_.QueueBufferWork(state->lane->stream_id);
      return absl::OkStatus();
    });
  }
  absl::Status ReleaseBuffer(Address buffer) override {
    return Locked("ReleaseBuffer", [&] {
      return checker_.Release(buffer, [&](uint64_t id) { streams_.QueueBufferWork(id); });
    });
  }

  absl::Status SetStalled(Stream stream, bool stalled) override {
    return Locked("SetStalled", [&] { return streams_.SetStalled(stream, stalled); });
  }
  absl::Status SetCapturing(Stream stream, bool capturing) override {
    return Locked("SetCapturing", [&] { return streams_.SetCapturing(stream, capturing); });
  }
  void SetInterceptor(Interceptor interceptor) override { interceptor_ = std::move(interceptor); }

  Resources resources() const override {
    const std::lock_guard lock(mutex_);
    return {.allocations = memory_.allocations(),
            .reservations = memory_.reservations(),
            .reserved_address_bytes = memory_.reserved_address_bytes(),
            .handles = memory_.handles(),
            .mappings = memory_.mappings(),
            .events = streams_.events()};
  }
  forebay_sim_counters counters() const override {
    const std::lock_guard lock(mutex_);
    const auto list_price_ms = static_cast<double>(memory_.list_price_us()) / 1000;
    return {.held_bytes = memory_.held(),
            .peak_held_bytes = memory_.peak_held(),
            .driver_calls = driver_calls_,
            .memory_calls = memory_calls_,
            .event_calls = event_calls_,
            .host_waits = streams_.host_waits(),
            .stream_waits = streams_.stream_waits(),
            .violations = violations_.count(),
            .mapping_ms = list_price_ms * config_.price_scale};
  }
  std::vector<std::string> violations() const override {
    const std::lock_guard lock(mutex_);
    return violations_.descriptions();
  }

 private:
  using Ranges = absl::InlinedVector<Range, 2>;

  template <class Body>
  std::invoke_result_t<Body> Call(const char* call, int traits, Body body) {
    absl::Status injected = interceptor_ ? interceptor_(call) : absl::OkStatus();
    const std::lock_guard lock(mutex_);
    ++driver_calls_;
    if (traits & kMemoryCall) ++memory_calls_;
    if (traits & kEventCall) ++event_calls_;
    if (!injected.ok()) return injected;
    if ((traits & kEndsCapture) && streams_.capturing()) {
      return Fail(call, Forbidden("it would end a capture"));
    }
    return Run(call, body);
  }

  template <class Body>
  std::invoke_result_t<Body> PageCall(const char* call, Body body) {
    if (!config_.virtual_memory) return virtual_memory().status();
    return Call(call, kMemoryCall, body);
  }

  template <class Body>
  absl::Status Locked(const char* call, Body body) {
    const std::lock_guard lock(mutex_);
    return Run(call, body);
  }

  template <class Body>
  std::invoke_result_t<Body> Run(const char* call, Body body) {
    if (in_callback_) return Fail(call, Forbidden("a callback may not call the device"));
    streams_.AdvanceTo(now());
    auto result = body();
    if (result.ok()) return result;
    if constexpr (std::is_same_v<decltype(result), absl::Status>) {
      return Fail(call, result);
    } else {
      return Fail(call, result.status());
    }
  }

  absl::Status Fail(const char* call, const absl::Status& cause) {
    const std::string why(cause.message());
    const forebay_status code = CodeOf(cause);
    if (code == FOREBAY_DEVICE_ERROR) violations_.Report("broken rule: %s: %s", call, why);
    return Error(code, "%s failed on %s: %s", call, name(), why);
  }

  absl::Status Forget(const absl::StatusOr<Range>& freed) {
    if (freed.ok()) checker_.Forget(*freed);
    return freed.status();
  }

  absl::Status Transfer(const char* call, Stream stream, const Ranges& ranges,
                        std::function<void()> move_bytes) {
    if (!config_.real_bytes) return copies().status();
    return Enqueue(call, stream, ranges, [=, this, move_bytes = std::move(move_bytes)] {
      // An early unmap has been reported by now; it must not crash the process as well.
      if (ranges.front().size() > 0 && !FindInaccessible(ranges)) move_bytes();
    });
  }

  absl::Status Enqueue(const char* call, Stream stream, const Ranges& ranges,
                       std::function<void()> effect) {
    return Call(call, kPlain, [&] {
      FOREBAY_ASSIGN_OR_RETURN(const auto* state, streams_.Find(stream));
      if (const Range* range = FindInaccessible(ranges)) {
        return Forbidden("%s is not wholly on accessible memory", Describe(*range));
      }
      for (const Range range : ranges) {
        checker_.Touch(range, memory_.Resolve(range), state->lane);
      }
      streams_.QueueEffect(*state, std::move(effect));
      return absl::OkStatus();
    });
  }

  const Range* FindInaccessible(const Ranges& ranges) const {
    for (const Range& range : ranges) {
      if (!memory_.Accessible(range)) return &range;
    }
    return nullptr;
  }

  const forebay_sim_config config_;
  Interceptor interceptor_;

  // Callbacks run under it. It is recursive so that one which calls back gets an error, not a hang.
  mutable std::recursive_mutex mutex_;
  bool in_callback_ = false;
  Violations violations_;
  Checker checker_{violations_};
  DeviceMemory memory_;
  Streams streams_;
  uint64_t driver_calls_ = 0;
  uint64_t memory_calls_ = 0;
  uint64_t event_calls_ = 0;
};

}  // namespace
}  // namespace forebay::sim

namespace forebay {

absl::StatusOr<std::unique_ptr<SimDevice>> SimDevice::Make(const forebay_sim_config& config,
                                                           int ordinal) {
  FOREBAY_RETURN_IF_ERROR(sim::Validate(config));
  FOREBAY_ASSIGN_OR_RETURN(auto addresses, config.real_bytes ? sim::MakeHostAddressSpace()
                                                             : sim::MakeUnbackedAddressSpace());
  return std::make_unique<sim::Driver>(config, ordinal, std::move(addresses));
}

}  // namespace forebay
