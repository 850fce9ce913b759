// Rules for Backend, and for what every Device has: memory, streams and events.
#include <algorithm>
#include <atomic>
#include <bit>
#include <limits>
#include <numeric>
#include <set>
#include <thread>

#include "device/conformance/trial.h"

namespace forebay::conformance {
namespace {

constexpr size_t kSmall = 32 * kKiB;

using Counter = std::atomic<int>;

void Increment(void* counter) { ++*static_cast<Counter*>(counter); }

// ---- The back end ----

FOREBAY_RULE("every counted device opens and describes itself") {
  const int count = Must(backend().DeviceCount());
  REQUIRE(count >= 1);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const Device* const opened = Must(backend().Open(ordinal));
    const DeviceTraits& traits = opened->traits();
    REQUIRE(Must(backend().Open(ordinal)) == opened);
    REQUIRE(!traits.backend.empty());
    REQUIRE(!traits.description.empty());
    REQUIRE(opened->name() == device().traits().backend + ":" + std::to_string(ordinal));
    REQUIRE(std::has_single_bit(traits.min_chunk));
    REQUIRE(std::has_single_bit(traits.granularity));
    REQUIRE(traits.min_chunk <= traits.granularity);
  }
}

FOREBAY_RULE("an unknown ordinal is a named error") {
  for (const int ordinal : {-1, Must(backend().DeviceCount())}) {
    MustFail(backend().Open(ordinal), FOREBAY_UNKNOWN_DEVICE, std::to_string(ordinal));
    MustFail(backend().SetCurrentDevice(ordinal), FOREBAY_UNKNOWN_DEVICE, std::to_string(ordinal));
  }
}

FOREBAY_RULE("the current device belongs to the thread and calls leave it alone") {
  const int last = Must(backend().DeviceCount()) - 1;
  std::thread([&] {
    REQUIRE(Must(backend().CurrentDevice()) == 0);
    Must(backend().SetCurrentDevice(last));
    NewMemory(kSmall);
    Must(device().SynchronizeEvent(Recorded(NewStream())));
    REQUIRE(Must(backend().CurrentDevice()) == last);
    std::thread([&] { REQUIRE(Must(backend().CurrentDevice()) == 0); }).join();
  }).join();
}

// ---- Memory ----

FOREBAY_RULE("free memory is a part of the total") {
  const MemoryInfo memory = Must(device().Memory());
  REQUIRE(memory.free > 0U);
  REQUIRE(memory.free <= memory.total);
}

FOREBAY_RULE("allocations are aligned and disjoint") {
  std::vector<Range> earlier;
  for (const size_t bytes : {size_t{1}, size_t{1}, size_t{257}, kMiB, kMiB + 1, 5 * kMiB}) {
    if (bytes > Must(device().Memory()).free / 2) continue;
    const Range memory = NewMemory(bytes);
    REQUIRE(memory.begin != 0U);
    REQUIRE(memory.begin % device().traits().min_chunk == 0U);
    for (const Range other : earlier) REQUIRE(!memory.Overlaps(other));
    earlier.push_back(memory);
  }
  // A pointer alone says which device a block is of.
  if (Must(backend().DeviceCount()) < 2) return;
  Device& other = *Must(backend().Open(device().traits().ordinal == 0 ? 1 : 0));
  const Range elsewhere = At(Must(other.Allocate(kSmall)), kSmall);
  for (const Range own : earlier) REQUIRE(!own.Overlaps(elsewhere));
  Must(other.Free(elsewhere));
}

FOREBAY_RULE("asking for more than the total is out of memory and does no harm") {
  const size_t too_much = Must(device().Memory()).total + kGiB;
  MustFail(device().Allocate(too_much), FOREBAY_OUT_OF_MEMORY, device().name());
  REQUIRE(!device().Allocate(std::numeric_limits<size_t>::max()).ok());
  REQUIRE(NewMemory(kSmall).begin != 0U);
}

FOREBAY_RULE("freed memory can be allocated again") {
  const MemoryInfo memory = Must(device().Memory());
  const size_t largest = device().traits().max_chunk;
  const size_t bytes =
      std::min(std::max(memory.free / 8, kSmall), largest > 0 ? largest : SIZE_MAX);
  for (size_t sum = 0; sum <= memory.total; sum += bytes) {
    const Address begin = Must(device().Allocate(bytes));
    Must(device().Free({begin, begin + bytes}));
  }
}

// ---- Streams ----

FOREBAY_RULE("a new stream is idle whatever its priority") {
  for (const int priority : {0, -1, -1000, 1000}) {
    Stream stream = NewStream(priority);
    REQUIRE(stream != nullptr);
    REQUIRE(IsIdle(stream).value_or(true));
  }
}

FOREBAY_RULE("a stream keeps its id and no later stream gets it") {
  const bool recycles = device().traits().recycles_stream_ids;
  std::set<uint64_t> ids = {Must(device().InspectStream(nullptr)).id};
  for (int i = 0; i < 20; ++i) {
    Stream stream = NewStream();
    const StreamInfo info = Must(device().InspectStream(stream));
    REQUIRE(!info.capturing);
    REQUIRE(!info.per_thread);
    REQUIRE(ids.insert(info.id).second);
    REQUIRE(Must(device().InspectStream(stream)).id == info.id);
    if (!recycles) Destroy(stream);
  }
}

FOREBAY_RULE("a destroyed stream keeps its id while it has work") {
  if (device().traits().destroying_waits) Skip("destroying a stream waits for its work");
  Stream busy = NewStream();
  const uint64_t id = Must(device().InspectStream(busy)).id;
  Hold(busy);
  Destroy(busy);
  for (int i = 0; i < 20; ++i) REQUIRE(Must(device().InspectStream(NewStream())).id != id);
}

FOREBAY_RULE("a stream is busy until its work is complete") {
  Stream stream = NewStream();
  Hold(stream);
  REQUIRE(StaysPending(Recorded(stream)));
  REQUIRE(!IsIdle(stream).value_or(false));
  Release();
  REQUIRE(Eventually([&] { return IsIdle(stream).value_or(true); }));
}

FOREBAY_RULE("callbacks run once each in the order of their stream") {
  struct Step {
    std::vector<int>* log;
    int number;
  };
  const auto note = [](void* step) {
    const auto [log, number] = *static_cast<Step*>(step);
    log->push_back(number);
  };
  std::vector<int> expected(50);
  std::iota(expected.begin(), expected.end(), 0);
  for (Stream stream : {Stream{}, NewStream()}) {
    std::vector<int> log;
    std::vector<Step> steps(expected.size());
    for (const int number : expected) {
      steps[number] = {&log, number};
      Must(device().EnqueueCallback(stream, note, &steps[number]));
    }
    Must(device().SynchronizeStream(stream));
    REQUIRE(log == expected);
    REQUIRE(IsIdle(stream).value_or(true));
  }
}

FOREBAY_RULE("synchronizing the device completes every stream") {
  Counter calls = 0;
  const auto slowly = [](void* counter) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    Increment(counter);
  };
  const std::vector<Stream> streams = {nullptr, NewStream(), NewStream(), NewStream()};
  for (Stream stream : streams) Must(device().EnqueueCallback(stream, slowly, &calls));
  Destroy(streams.back());
  Must(device().Synchronize());
  REQUIRE(calls == 4);
}

FOREBAY_RULE("a busy stream delays neither another nor the default stream") {
  Stream busy = NewStream();
  Stream other = NewStream();
  Hold(busy);
  Event behind = Recorded(busy);
  REQUIRE(Completes(Recorded(other)));
  REQUIRE(Completes(Recorded(nullptr)));
  Must(device().SynchronizeStream(other));
  REQUIRE(!Must(device().QueryEvent(behind)));
}

// The allocator relies on it where a later stream may get the same id.
FOREBAY_RULE("a device that waits to destroy a stream waits for all of its work") {
  if (!device().traits().destroying_waits) Skip("destroying a stream does not wait");
  Counter calls = 0;
  Stream stream = NewStream();
  const auto nap = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(50)); };
  Must(device().EnqueueCallback(stream, nap, nullptr));
  Must(device().EnqueueCallback(stream, Increment, &calls));
  Event event = Recorded(stream);
  Destroy(stream);
  REQUIRE(calls == 1);
  REQUIRE(Completes(event));
}

FOREBAY_RULE("destroying a busy stream does not wait and its work still runs") {
  if (device().traits().destroying_waits) Skip("destroying a stream waits for its work");
  Counter calls = 0;
  Stream stream = NewStream();
  Hold(stream);
  Must(device().EnqueueCallback(stream, Increment, &calls));
  Event event = Recorded(stream);
  Destroy(stream);
  REQUIRE(!Must(device().QueryEvent(event)));
  REQUIRE(calls == 0);
  Release();
  REQUIRE(Completes(event));
  REQUIRE(calls == 1);
}

// ---- Events ----

FOREBAY_RULE("an event that was never recorded is complete") {
  Event event = NewEvent();
  Stream stream = NewStream();
  REQUIRE(Must(device().QueryEvent(event)));
  Must(device().SynchronizeEvent(event));
  Must(device().WaitEvent(stream, event));
  REQUIRE(Completes(Recorded(stream)));
}

FOREBAY_RULE("an event covers the work before it and none after") {
  Counter calls = 0;
  Stream stream = NewStream();
  Must(device().EnqueueCallback(stream, Increment, &calls));
  Event event = Recorded(stream);
  Must(device().SynchronizeEvent(event));
  REQUIRE(calls == 1);
  Hold(stream);
  REQUIRE(StaysPending(Recorded(stream)));
  REQUIRE(Must(device().QueryEvent(event)));
}

FOREBAY_RULE("a pending event follows its latest record") {
  Stream busy = NewStream();
  Stream idle = NewStream();
  Hold(busy);
  Event event = Recorded(busy);
  Must(device().RecordEvent(event, idle));
  REQUIRE(Completes(event));
  Must(device().RecordEvent(event, busy));
  REQUIRE(StaysPending(event));
}

FOREBAY_RULE("a wait holds back later work even through a third stream") {
  Stream first = NewStream();
  Stream second = NewStream();
  Stream third = NewStream();
  Hold(first);
  Must(device().WaitEvent(second, Recorded(first)));
  Must(device().WaitEvent(third, Recorded(second)));
  Event last = Recorded(third);
  REQUIRE(StaysPending(last));
  Release();
  REQUIRE(Completes(last));
}

FOREBAY_RULE("a wait outlasts a new record of its event and the event itself") {
  Stream busy = NewStream();
  Stream waiting = NewStream();
  Event event = Must(device().CreateEvent());
  Hold(busy);
  Must(device().RecordEvent(event, busy));
  Must(device().WaitEvent(waiting, event));
  Event behind = Recorded(waiting);
  Must(device().RecordEvent(event, nullptr));
  REQUIRE(StaysPending(behind));
  Must(device().RecordEvent(event, busy));
  Must(device().DestroyEvent(event));
  REQUIRE(StaysPending(behind));
  Release();
  REQUIRE(Completes(behind));
}

FOREBAY_RULE("the default stream can wait for another") {
  Counter calls = 0;
  Stream stream = NewStream();
  Must(device().EnqueueCallback(stream, Increment, &calls));
  Event event = Recorded(stream);
  Must(device().WaitEvent(nullptr, event));
  Must(device().SynchronizeStream(nullptr));
  REQUIRE(calls == 1);
  REQUIRE(Must(device().QueryEvent(event)));
}

FOREBAY_RULE("several threads may call at once") {
  constexpr int kThreads = 4;
  constexpr int kRounds = 25;
  Counter calls = 0;
  Stream shared = NewStream();
  const auto round = [&]() -> absl::Status {
    FOREBAY_ASSIGN_OR_RETURN(const Address memory, device().Allocate(kSmall));
    FOREBAY_ASSIGN_OR_RETURN(Stream own, device().CreateStream(0));
    FOREBAY_ASSIGN_OR_RETURN(Event event, device().CreateEvent());
    FOREBAY_RETURN_IF_ERROR(device().EnqueueCallback(own, Increment, &calls));
    FOREBAY_RETURN_IF_ERROR(device().RecordEvent(event, own));
    FOREBAY_RETURN_IF_ERROR(device().WaitEvent(shared, event));
    FOREBAY_RETURN_IF_ERROR(device().QueryEvent(event).status());
    FOREBAY_RETURN_IF_ERROR(device().DestroyEvent(event));
    FOREBAY_RETURN_IF_ERROR(device().DestroyStream(own));
    return device().Free({memory, memory + kSmall});
  };
  std::vector<std::thread> threads(kThreads);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < kRounds; ++i) Must(round());
    });
  }
  for (std::thread& thread : threads) thread.join();
  Must(device().SynchronizeStream(shared));
  REQUIRE(calls == kThreads * kRounds);
}

}  // namespace
}  // namespace forebay::conformance
