// The simulated driver's entry points: one lock, the counters, and the parts put together.
//
// What it models, beyond docs/sim.md:
//
// - Virtual memory comes in multiples of 2 MiB. A handle maps whole and inside one reservation,
//   each mapping needs its access set, and only an empty reservation can be given back. Host pages
//   keep the same rules, cannot be exported, and are no slower to use.
// - Pinned and managed memory take whole 4 KiB pages, and are aligned to no more. Each kind has an
//   account as large as the device, and any sim device's copies and fills may use it.
// - With real bytes, a copy takes effect only as it completes, so a wrong reuse corrupts bytes.
// - As on a GPU, a new stream may get a destroyed one's handle. A thread's per-thread stream lasts
//   as long as the device.
// - In a capture of any mode, a wait across its edge, a query, host wait or graph launch on one of
//   its streams or events, and a device-wide synchronisation or event each break a rule and
//   invalidate it. Ending it with unjoined work fails. A shared event cannot take part in one.
// - Other stream queries, host waits, frees, unmaps and releases during a capture count as
//   intrusions. Querying an event from outside it, and SynchronizeBesideCaptures, do not.
// - A launch is one piece of work, behind its stream and the graph's previous launch. Its parallel
//   branches run in lockstep the first time, and in other orders later. It replays on whatever is
//   mapped at its addresses by then. A graph's end is announced in the first call after its last
//   launch has completed.
// - Work may touch another device's plain allocations once that device has admitted it, and its
//   mappings once they are granted. A peer copy needs neither. Events do not cross devices.
// - An imported event completes when the exporter's clock moves far enough, or it synchronises.
#include "device/sim/sim_device.h"

#include <cmath>
#include <cstring>
#include <mutex>
#include <type_traits>
#include <utility>

#include "device/sim/checker.h"
#include "device/sim/common.h"
#include "device/sim/dispatcher.h"
#include "device/sim/memory.h"
#include "device/sim/port.h"
#include "device/sim/streams.h"
#include "device/sim/unbacked_space.h"

namespace forebay::sim {
namespace {

// Leaves room for several pools, which reserve a few times the capacity each.
constexpr uint64_t kLargestCapacity = uint64_t{1} << 46;

enum CallTraits : uint8_t {
  kPlain = 0,
  kMemoryCall = 1,
  kEventCall = 2,
  kIntrusive = 4,  // a real driver may refuse it, or wait, while any stream is capturing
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
                   .granularity = kGranularity,
                   .is_simulated = true,
                   .claims_host_pages = config.virtual_memory != 0 && config.host_bytes > 0,
                   .works_beside_captures = true}),
        config_(config),
        port_(config.capacity_bytes, std::move(addresses)),
        streams_(config, violations_) {}

  absl::StatusOr<Address> Allocate(size_t bytes) override { return own_.Allocate(bytes); }
  absl::Status Free(Range allocation) override { return own_.Free(allocation); }
  absl::StatusOr<MemoryInfo> Memory() override { return own_.Memory(); }
  absl::Status Synchronize() override {
    return Call("Synchronize", kIntrusive, [&] { return streams_.Synchronize(); });
  }
  absl::Status SynchronizeBesideCaptures() override {
    return Call("SynchronizeBesideCaptures", kPlain, [&] { return streams_.FinishUncaptured(); });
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
    return Call("QueryStream", kEventCall | kIntrusive,
                [&] { return streams_.QueryStream(stream); });
  }
  absl::Status SynchronizeStream(Stream stream) override {
    return Call("SynchronizeStream", kIntrusive,
                [&] { return streams_.SynchronizeStream(stream); });
  }
  absl::Status WaitEvent(Stream stream, Event event) override {
    return Call("WaitEvent", kEventCall, [&] { return streams_.WaitEvent(stream, event); });
  }
  absl::Status EnqueueCallback(Stream stream, void (*function)(void*), void* context) override {
    if (!function) return Error(FOREBAY_INVALID_ARGUMENT, "the callback is null");
    return Call("EnqueueCallback", kPlain,
                [&] { return dispatcher_.Enqueue(stream, {}, Callback(function, context)); });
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
    return Call("RecordDeviceEvent", kEventCall, [&] { return streams_.RecordDeviceEvent(event); });
  }
  absl::StatusOr<bool> QueryEvent(Event event) override {
    return Call("QueryEvent", kEventCall, [&] { return streams_.QueryEvent(event); });
  }
  absl::Status SynchronizeEvent(Event event) override {
    return Call("SynchronizeEvent", kIntrusive, [&] { return streams_.SynchronizeEvent(event); });
  }

  absl::StatusOr<Copies*> copies() override { return config_.real_bytes ? this : Device::copies(); }
  absl::StatusOr<DeviceEvents*> device_events() override { return this; }
  absl::StatusOr<VirtualMemory*> virtual_memory() override {
    return config_.virtual_memory ? this : Device::virtual_memory();
  }
  absl::StatusOr<HostPages*> host_pages() override {
    return traits().claims_host_pages ? this : Device::host_pages();
  }
  absl::StatusOr<Graphs*> graphs() override { return this; }
  absl::StatusOr<Peers*> peers() override { return this; }
  absl::StatusOr<Sharing*> sharing() override {
    return config_.real_bytes ? this : Device::sharing();
  }
  absl::StatusOr<MemorySource*> pinned_memory() override { return &pinned_; }
  absl::StatusOr<MemorySource*> managed_memory() override { return &managed_; }

  absl::Status CopyToDevice(Address to, const void* from, size_t bytes, Stream stream) override {
    return Copy("CopyToDevice", stream, {Span(to, bytes)}, Span(ToAddress(from), bytes),
                [=] { std::memmove(ToPointer(to), from, bytes); });
  }
  absl::Status CopyToHost(void* to, Address from, size_t bytes, Stream stream) override {
    return Copy("CopyToHost", stream, {Span(from, bytes)}, Span(ToAddress(to), bytes),
                [=] { std::memmove(to, ToPointer(from), bytes); });
  }
  absl::Status CopyWithin(Address to, Address from, size_t bytes, Stream stream) override {
    return Copy("CopyWithin", stream, {Span(to, bytes), Span(from, bytes)}, {},
                [=] { std::memmove(ToPointer(to), ToPointer(from), bytes); });
  }
  absl::Status Fill(Address to, uint8_t value, size_t bytes, Stream stream) override {
    return Copy("Fill", stream, {Span(to, bytes)}, {},
                [=] { std::memset(ToPointer(to), value, bytes); });
  }

  absl::StatusOr<Address> Reserve(size_t bytes) override {
    return PageCall("Reserve", [&] { return port_.Edit()->Reserve(bytes); });
  }
  absl::Status Unreserve(Range range) override {
    return PageCall("Unreserve", [&] { return port_.Edit()->Unreserve(range); });
  }
  absl::StatusOr<Handle> Create(size_t bytes) override {
    return PageCall("Create", [&] { return port_.Edit()->Create(bytes); });
  }
  absl::StatusOr<Handle> CreateOnHost(size_t bytes) override {
    return PageCall("CreateOnHost",
                    [&] { return port_.Edit()->CreateOnHost(bytes, config_.host_bytes); });
  }
  absl::StatusOr<MemoryInfo> HostMemory() override {
    return Call("HostMemory", kPlain, [&]() -> absl::StatusOr<MemoryInfo> {
      return MemoryInfo{config_.host_bytes, config_.host_bytes - memory_.pages().held_on_host()};
    });
  }
  absl::Status Release(Handle handle) override {
    return PageCall("Release", [&] { return Forget(port_.Edit()->Release(handle)); }, kIntrusive);
  }
  absl::Status Map(Range range, Handle handle) override {
    return PageCall("Map", [&] { return port_.Edit()->Map(range, handle); });
  }
  absl::Status SetAccess(Range range) override {
    return PageCall("SetAccess", [&] { return port_.Edit()->SetAccess(range); });
  }
  absl::Status Unmap(Range range) override {
    return PageCall(
        "Unmap",
        [&] {
          FOREBAY_RETURN_IF_ERROR(Forget(port_.Edit()->Unmap(range)));
          checker_.Withdraw("Unmap", range);
          return absl::OkStatus();
        },
        kIntrusive);
  }

  absl::StatusOr<std::optional<Position>> Locate(Stream stream) override {
    return Call("Locate", kPlain, [&] { return streams_.Locate(stream); });
  }
  absl::StatusOr<Nodes> Dependencies(Node node) override {
    return Call("Dependencies", kPlain, [&] { return streams_.Dependencies(node); });
  }
  absl::Status WhenGone(Stream stream, void (*function)(void*), void* context) override {
    if (!function) return Error(FOREBAY_INVALID_ARGUMENT, "the callback is null");
    return Call("WhenGone", kPlain,
                [&] { return streams_.WhenGone(stream, Callback(function, context)); });
  }
  absl::Status BeginCapture(Stream stream, forebay_capture_mode /*mode*/) override {
    return Call("BeginCapture", kPlain, [&] { return streams_.BeginCapture(stream); });
  }
  absl::StatusOr<Graph> EndCapture(Stream stream) override {
    bool injected = true;
    absl::StatusOr<Graph> graph = Call("EndCapture", kPlain, [&] {
      injected = false;
      return streams_.EndCapture(stream);
    });
    if (injected && InvalidateCapture(stream).ok()) {
      Locked("EndCapture", [&] { return streams_.EndCapture(stream).status(); }).IgnoreError();
    }
    return graph;
  }
  absl::Status LaunchGraph(Graph graph, Stream stream) override {
    return Call("LaunchGraph", kPlain, [&] { return dispatcher_.LaunchGraph(graph, stream); });
  }
  absl::Status DestroyGraph(Graph graph) override {
    return Call("DestroyGraph", kPlain, [&] { return streams_.DestroyGraph(graph); });
  }

  absl::Status Admit(Device& peer) override {
    return Call("Admit", kPlain, [&] {
      FOREBAY_ASSIGN_OR_RETURN(const uint64_t id, IdOf(peer));
      port_.Edit()->Admit(id);
      return absl::OkStatus();
    });
  }
  absl::Status Grant(Range range, Device& peer) override {
    return PageCall("Grant", [&] {
      FOREBAY_ASSIGN_OR_RETURN(const uint64_t id, IdOf(peer));
      return port_.Edit()->Grant(range, id);
    });
  }
  absl::Status CopyToPeer(Device& peer, Address to, Address from, size_t bytes,
                          Stream stream) override {
    return Call("CopyToPeer", kPlain, [&] {
      FOREBAY_ASSIGN_OR_RETURN(const uint64_t id, IdOf(peer));
      return dispatcher_.Transfer(stream, {{{to, to + bytes}, id}, Span(from, bytes)},
                                  [=] { std::memmove(ToPointer(to), ToPointer(from), bytes); });
    });
  }

  absl::StatusOr<int> ExportHandle(Handle handle) override {
    return SharingCall("ExportHandle", [&] { return port_.Edit()->ExportHandle(handle); });
  }
  absl::StatusOr<Handle> ImportHandle(int descriptor, size_t bytes) override {
    if (!config_.virtual_memory) return virtual_memory().status();
    return SharingCall("ImportHandle",
                       [&] { return port_.Edit()->ImportHandle(descriptor, bytes); });
  }
  absl::StatusOr<Token> ExportAllocation(Range allocation) override {
    return SharingCall("ExportAllocation",
                       [&] { return port_.Edit()->ExportAllocation(allocation); });
  }
  absl::StatusOr<Address> ImportAllocation(const Token& token, size_t bytes) override {
    return SharingCall("ImportAllocation",
                       [&] { return port_.Edit()->ImportAllocation(token, bytes); });
  }
  absl::Status CloseAllocation(Range imported) override {
    return Call("CloseAllocation", kMemoryCall | kIntrusive, [&] {
      if (imported.size() == 0) imported.end = memory_.AllocationAt(imported.begin).end;
      FOREBAY_RETURN_IF_ERROR(memory_.CheckIsAllocation(imported, Kind::kImported));
      checker_.Withdraw("CloseAllocation", imported);
      return Forget(port_.Edit()->Free(imported));
    });
  }
  absl::StatusOr<SharedEvent> CreateSharedEvent() override {
    return SharingCall("CreateSharedEvent", [&] { return streams_.CreateSharedEvent(); });
  }
  absl::StatusOr<Event> OpenSharedEvent(const Token& token) override {
    return SharingCall("OpenSharedEvent", [&] { return streams_.OpenSharedEvent(token); });
  }

  absl::Status Launch(Stream stream) override {
    return Locked("Launch", [&] { return dispatcher_.Launch(stream); });
  }
  absl::Status AcquireBuffer(Range buffer, Stream stream) override {
    return Locked("AcquireBuffer", [&] { return dispatcher_.AcquireBuffer(buffer, stream); });
  }
  absl::Status UseBuffer(Address buffer, Stream stream) override {
    return Locked("UseBuffer", [&] { return dispatcher_.UseBuffer(buffer, stream); });
  }
  absl::Status ReleaseBuffer(Address buffer) override {
    return Locked("ReleaseBuffer", [&] { return dispatcher_.ReleaseBuffer(buffer); });
  }
  absl::Status SuspendBuffer(Address buffer) override {
    return Locked("SuspendBuffer", [&] { return dispatcher_.SuspendBuffer(buffer); });
  }
  absl::Status ResumeBuffer(Address buffer, Stream stream) override {
    return Locked("ResumeBuffer", [&] { return dispatcher_.ResumeBuffer(buffer, stream); });
  }

  absl::Status SetStalled(Stream stream, bool stalled) override {
    return Locked("SetStalled", [&] { return streams_.SetStalled(stream, stalled); });
  }
  absl::Status InvalidateCapture(Stream stream) override {
    return Locked("InvalidateCapture", [&] { return streams_.InvalidateCapture(stream); });
  }
  void SetInterceptor(Interceptor interceptor) override { interceptor_ = std::move(interceptor); }

  Range AllocationAt(Address address) const override {
    const std::lock_guard lock(mutex_);
    return memory_.AllocationAt(address);
  }

  size_t CountLent() override {
    const std::lock_guard lock(mutex_);
    return port_.Edit()->CountLent();
  }

  Resources resources() const override {
    const std::lock_guard lock(mutex_);
    return {.allocations = memory_.allocations(),
            .reservations = memory_.pages().reservations(),
            .reserved_address_bytes = memory_.pages().reserved_address_bytes(),
            .handles = memory_.pages().handles(),
            .mappings = memory_.pages().mappings(),
            .events = streams_.events(),
            .graphs = streams_.graphs()};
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
            .mapping_ms = list_price_ms * config_.price_scale,
            .pinned_bytes = memory_.held(Kind::kPinned),
            .managed_bytes = memory_.held(Kind::kManaged),
            .intrusions = intrusions_,
            .host_page_bytes = memory_.pages().held_on_host()};
  }
  std::vector<std::string> violations() const override {
    const std::lock_guard lock(mutex_);
    return violations_.descriptions();
  }

 private:
  class Source final : public MemorySource {
   public:
    Source(Driver& driver, Kind kind, const std::string& suffix)
        : driver_(driver),
          kind_(kind),
          allocate_("Allocate" + suffix),
          free_("Free" + suffix),
          memory_("Memory" + suffix) {}

    absl::StatusOr<Address> Allocate(size_t bytes) override {
      return driver_.Call(allocate_.c_str(), kMemoryCall,
                          [&] { return driver_.port_.Edit()->Allocate(bytes, kind_); });
    }
    absl::Status Free(Range allocation) override {
      return driver_.Call(free_.c_str(), kMemoryCall | kIntrusive, [&] {
        FOREBAY_RETURN_IF_ERROR(driver_.memory_.CheckIsAllocation(allocation, kind_));
        FOREBAY_RETURN_IF_ERROR(driver_.streams_.FinishUncaptured());
        driver_.checker_.Withdraw(free_.c_str(), allocation);
        return driver_.Forget(driver_.port_.Edit()->Free(allocation));
      });
    }
    absl::StatusOr<MemoryInfo> Memory() override {
      return driver_.Call(memory_.c_str(), kPlain, [&]() -> absl::StatusOr<MemoryInfo> {
        const DeviceMemory& memory = driver_.memory_;
        return MemoryInfo{memory.capacity(), memory.capacity() - memory.held(kind_)};
      });
    }

   private:
    Driver& driver_;
    Kind kind_;
    std::string allocate_, free_, memory_;  // the calls' names
  };

  static Operand Span(Address begin, size_t bytes) { return {{begin, begin + bytes}}; }

  template <class Body>
  std::invoke_result_t<Body> Call(const char* call, int traits, Body body) {
    absl::Status injected = interceptor_ ? interceptor_(call) : absl::OkStatus();
    const std::lock_guard lock(mutex_);
    ++driver_calls_;
    if (traits & kMemoryCall) ++memory_calls_;
    if (traits & kEventCall) ++event_calls_;
    if ((traits & kIntrusive) && streams_.capturing()) ++intrusions_;
    if (!injected.ok()) return injected;
    return Run(call, body);
  }

  template <class Body>
  std::invoke_result_t<Body> PageCall(const char* call, Body body, int traits = kPlain) {
    if (!config_.virtual_memory) return virtual_memory().status();
    return Call(call, kMemoryCall | traits, body);
  }

  template <class Body>
  std::invoke_result_t<Body> SharingCall(const char* call, Body body) {
    if (!config_.real_bytes) return sharing().status();
    return Call(call, kPlain, body);
  }

  template <class Body>
  absl::Status Locked(const char* call, Body body) {
    const std::lock_guard lock(mutex_);
    return Run(call, body);
  }

  // A host wait that meets another process's event fails, and is run again once that is complete.
  template <class Body>
  std::invoke_result_t<Body> Run(const char* call, Body body) {
    if (in_callback_) return Fail(call, Forbidden("a callback may not call the device"));
    while (true) {
      streams_.AdvanceTo(now());
      if (port_.visited()) dispatcher_.NoteVisits();
      auto result = body();
      streams_.AnnounceGoneGraphs();
      if (streams_.owes_signals()) CatchUp();
      if (result.ok()) return result;
      if (AwaitAnotherProcess()) continue;
      if constexpr (std::is_same_v<decltype(result), absl::Status>) {
        return Fail(call, result);
      } else {
        return Fail(call, result.status());
      }
    }
  }

  void CatchUp() override {
    const std::lock_guard lock(mutex_);
    if (in_callback_) return;
    set_watched(true);  // before the clock is read, lest a tick slip in between
    streams_.AdvanceTo(now());
    set_watched(streams_.owes_signals());
  }

  // False if the failed call was waiting for none.
  bool AwaitAnotherProcess() {
    const auto signal = streams_.TakeAwaitedSignal();
    if (!signal) return false;
    mutex_.unlock();
    signal->Wait();
    mutex_.lock();
    return true;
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

  absl::StatusOr<uint64_t> IdOf(Device& peer) const {
    if (&peer == this) return Error(FOREBAY_INVALID_ARGUMENT, "a device is not its own peer");
    if (peer.traits().backend == traits().backend) return static_cast<Driver&>(peer).port_.id();
    return Error(FOREBAY_UNIMPLEMENTED, "there is no path to %s", peer.name());
  }

  std::function<void()> Callback(void (*function)(void*), void* context) {
    return [=, this] {
      in_callback_ = true;
      function(context);
      in_callback_ = false;
    };
  }

  // The host's side counts as an operand only if it is memory that a sim device gave out.
  absl::Status Copy(const char* call, Stream stream, Operands operands, const Operand& on_host,
                    const std::function<void()>& move_bytes) {
    if (!config_.real_bytes) return copies().status();
    return Call(call, kPlain, [&] {
      if (on_host.range.size() > 0 && port_.Reaches(on_host)) operands.push_back(on_host);
      return dispatcher_.Transfer(stream, operands, move_bytes);
    });
  }

  const forebay_sim_config config_;
  Interceptor interceptor_;

  // Callbacks run under it. It is recursive so that one which calls back gets an error, not a hang.
  mutable std::recursive_mutex mutex_;
  bool in_callback_ = false;
  Violations violations_;
  Checker checker_{violations_};
  Port port_;
  const DeviceMemory& memory_ = port_.memory();
  Source own_{*this, Kind::kDevice, ""};
  Source pinned_{*this, Kind::kPinned, "Pinned"};
  Source managed_{*this, Kind::kManaged, "Managed"};
  Streams streams_;
  Dispatcher dispatcher_{port_, streams_, checker_, violations_};
  uint64_t driver_calls_ = 0;
  uint64_t memory_calls_ = 0;
  uint64_t event_calls_ = 0;
  uint64_t intrusions_ = 0;
};

}  // namespace
}  // namespace forebay::sim

namespace forebay {

absl::StatusOr<std::unique_ptr<SimDevice>> SimDevice::Make(const forebay_sim_config& config,
                                                           int ordinal) {
  FOREBAY_RETURN_IF_ERROR(sim::Validate(config));
  auto addresses =
      config.real_bytes ? emulation::MakeHostAddressSpace() : sim::MakeUnbackedAddressSpace();
  return std::make_unique<sim::Driver>(config, ordinal, std::move(addresses));
}

}  // namespace forebay
