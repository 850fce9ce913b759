// Rules for Backend, and for what every Device has: memory, streams and events.
#include <algorithm>
#include <atomic>
#include <bit>
#include <limits>
#include <numeric>
#include <set>
#include <thread>

#include "tests/device/conformance.h"
#include "tests/support/status.h"

namespace forebay::test {
namespace {

using Counter = std::atomic<int>;

void Increment(void* counter) { ++*static_cast<Counter*>(counter); }

// ---- The back end ----

TEST_P(Conformance, EveryCountedDeviceOpensAndDescribesItself) {
  const int count = Must(backend().DeviceCount());
  EXPECT_GE(count, 1);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const Device* const opened = Must(backend().Open(ordinal));
    const DeviceTraits& traits = opened->traits();
    EXPECT_EQ(Must(backend().Open(ordinal)), opened);
    EXPECT_NE(traits.backend, "");
    EXPECT_NE(traits.description, "");
    EXPECT_EQ(opened->name(), device().traits().backend + ":" + std::to_string(ordinal));
    EXPECT_TRUE(std::has_single_bit(traits.min_chunk));
    EXPECT_TRUE(std::has_single_bit(traits.granularity));
    EXPECT_LE(traits.min_chunk, traits.granularity);
  }
}

TEST_P(Conformance, AnUnknownOrdinalIsANamedError) {
  for (const int ordinal : {-1, Must(backend().DeviceCount())}) {
    const auto unknown = FailsWith(FOREBAY_UNKNOWN_DEVICE, std::to_string(ordinal));
    EXPECT_THAT(backend().Open(ordinal), unknown);
    EXPECT_THAT(backend().SetCurrentDevice(ordinal), unknown);
  }
}

TEST_P(Conformance, TheCurrentDeviceBelongsToTheThreadAndCallsLeaveItAlone) {
  const int last = Must(backend().DeviceCount()) - 1;
  std::thread([&] {
    EXPECT_EQ(Must(backend().CurrentDevice()), 0);
    ASSERT_OK(backend().SetCurrentDevice(last));
    NewMemory(kMiB);
    EXPECT_OK(device().SynchronizeEvent(Recorded(NewStream())));
    EXPECT_EQ(Must(backend().CurrentDevice()), last);
    std::thread([&] { EXPECT_EQ(Must(backend().CurrentDevice()), 0); }).join();
  }).join();
}

// ---- Memory ----

TEST_P(Conformance, FreeMemoryIsAPartOfTheTotal) {
  const MemoryInfo memory = Must(device().Memory());
  EXPECT_GT(memory.free, 0U);
  EXPECT_LE(memory.free, memory.total);
}

TEST_P(Conformance, AllocationsAreAlignedAndDisjoint) {
  std::vector<Range> earlier;
  for (const size_t bytes : {size_t{1}, size_t{1}, size_t{257}, kMiB, kMiB + 1, 5 * kMiB}) {
    const Range memory = NewMemory(bytes);
    EXPECT_NE(memory.begin, 0U);
    EXPECT_EQ(memory.begin % device().traits().min_chunk, 0U);
    for (const Range other : earlier) EXPECT_FALSE(memory.Overlaps(other));
    earlier.push_back(memory);
  }
}

TEST_P(Conformance, AskingForMoreThanTheTotalIsOutOfMemoryAndDoesNoHarm) {
  const size_t too_much = Must(device().Memory()).total + kGiB;
  EXPECT_THAT(device().Allocate(too_much), FailsWith(FOREBAY_OUT_OF_MEMORY, device().name()));
  EXPECT_FALSE(device().Allocate(std::numeric_limits<size_t>::max()).ok());
  EXPECT_NE(NewMemory(kMiB).begin, 0U);
}

TEST_P(Conformance, FreedMemoryCanBeAllocatedAgain) {
  const MemoryInfo memory = Must(device().Memory());
  const size_t bytes = std::max(memory.free / 8, kMiB);
  for (size_t sum = 0; sum <= memory.total; sum += bytes) {
    const Address begin = Must(device().Allocate(bytes));
    ASSERT_OK(device().Free({begin, begin + bytes}));
  }
}

// ---- Streams ----

TEST_P(Conformance, ANewStreamIsIdleWhateverItsPriority) {
  for (const int priority : {0, -1, -1000, 1000}) {
    Stream stream = NewStream(priority);
    EXPECT_NE(stream, nullptr);
    EXPECT_TRUE(Must(device().QueryStream(stream)));
  }
}

TEST_P(Conformance, AStreamKeepsItsIdAndNoLaterStreamGetsIt) {
  std::set<uint64_t> ids = {Must(device().InspectStream(nullptr)).id};
  for (int i = 0; i < 20; ++i) {
    Stream stream = NewStream();
    const StreamInfo info = Must(device().InspectStream(stream));
    EXPECT_FALSE(info.capturing);
    EXPECT_FALSE(info.per_thread);
    EXPECT_TRUE(ids.insert(info.id).second);
    EXPECT_EQ(Must(device().InspectStream(stream)).id, info.id);
    Destroy(stream);
  }
}

TEST_P(Conformance, AStreamIsBusyUntilItsWorkIsComplete) {
  Stream stream = NewStream();
  Hold(stream);
  EXPECT_TRUE(StaysPending(Recorded(stream)));
  EXPECT_FALSE(Must(device().QueryStream(stream)));
  Release();
  EXPECT_TRUE(Eventually([&] { return Must(device().QueryStream(stream)); }));
}

TEST_P(Conformance, CallbacksRunOnceEachInTheOrderOfTheirStream) {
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
      EXPECT_OK(device().EnqueueCallback(stream, note, &steps[number]));
    }
    EXPECT_OK(device().SynchronizeStream(stream));
    EXPECT_EQ(log, expected);
    EXPECT_TRUE(Must(device().QueryStream(stream)));
  }
}

TEST_P(Conformance, SynchronizingTheDeviceCompletesEveryStream) {
  Counter calls = 0;
  const std::vector<Stream> streams = {nullptr, NewStream(), NewStream(), NewStream()};
  for (Stream stream : streams) EXPECT_OK(device().EnqueueCallback(stream, Increment, &calls));
  Destroy(streams.back());
  EXPECT_OK(device().Synchronize());
  EXPECT_EQ(calls, 4);
}

TEST_P(Conformance, ABusyStreamDelaysNeitherAnotherNorTheDefaultStream) {
  Stream busy = NewStream();
  Stream other = NewStream();
  Hold(busy);
  Event behind = Recorded(busy);
  EXPECT_TRUE(Completes(Recorded(other)));
  EXPECT_TRUE(Completes(Recorded(nullptr)));
  EXPECT_OK(device().SynchronizeStream(other));
  EXPECT_FALSE(Must(device().QueryEvent(behind)));
}

TEST_P(Conformance, DestroyingABusyStreamDoesNotWaitAndItsWorkStillRuns) {
  Counter calls = 0;
  Stream stream = NewStream();
  Hold(stream);
  EXPECT_OK(device().EnqueueCallback(stream, Increment, &calls));
  Event event = Recorded(stream);
  Destroy(stream);
  EXPECT_FALSE(Must(device().QueryEvent(event)));
  EXPECT_EQ(calls, 0);
  Release();
  EXPECT_TRUE(Completes(event));
  EXPECT_EQ(calls, 1);
}

// ---- Events ----

TEST_P(Conformance, AnEventThatWasNeverRecordedIsComplete) {
  Event event = NewEvent();
  Stream stream = NewStream();
  EXPECT_TRUE(Must(device().QueryEvent(event)));
  EXPECT_OK(device().SynchronizeEvent(event));
  EXPECT_OK(device().WaitEvent(stream, event));
  EXPECT_TRUE(Completes(Recorded(stream)));
}

TEST_P(Conformance, AnEventCoversTheWorkBeforeItAndNoneAfter) {
  Counter calls = 0;
  Stream stream = NewStream();
  EXPECT_OK(device().EnqueueCallback(stream, Increment, &calls));
  Event event = Recorded(stream);
  EXPECT_OK(device().SynchronizeEvent(event));
  EXPECT_EQ(calls, 1);
  Hold(stream);
  EXPECT_TRUE(StaysPending(Recorded(stream)));
  EXPECT_TRUE(Must(device().QueryEvent(event)));
}

TEST_P(Conformance, APendingEventFollowsItsLatestRecord) {
  Stream busy = NewStream();
  Stream idle = NewStream();
  Hold(busy);
  Event event = Recorded(busy);
  EXPECT_OK(device().RecordEvent(event, idle));
  EXPECT_TRUE(Completes(event));
  EXPECT_OK(device().RecordEvent(event, busy));
  EXPECT_TRUE(StaysPending(event));
}

TEST_P(Conformance, AWaitHoldsBackLaterWorkEvenThroughAThirdStream) {
  Stream first = NewStream();
  Stream second = NewStream();
  Stream third = NewStream();
  Hold(first);
  EXPECT_OK(device().WaitEvent(second, Recorded(first)));
  EXPECT_OK(device().WaitEvent(third, Recorded(second)));
  Event last = Recorded(third);
  EXPECT_TRUE(StaysPending(last));
  Release();
  EXPECT_TRUE(Completes(last));
}

TEST_P(Conformance, AWaitOutlastsANewRecordOfItsEventAndTheEventItself) {
  Stream busy = NewStream();
  Stream waiting = NewStream();
  Event event = Must(device().CreateEvent());
  Hold(busy);
  EXPECT_OK(device().RecordEvent(event, busy));
  EXPECT_OK(device().WaitEvent(waiting, event));
  Event behind = Recorded(waiting);
  EXPECT_OK(device().RecordEvent(event, nullptr));
  EXPECT_TRUE(StaysPending(behind));
  EXPECT_OK(device().RecordEvent(event, busy));
  EXPECT_OK(device().DestroyEvent(event));
  EXPECT_TRUE(StaysPending(behind));
  Release();
  EXPECT_TRUE(Completes(behind));
}

TEST_P(Conformance, TheDefaultStreamCanWaitForAnother) {
  Counter calls = 0;
  Stream stream = NewStream();
  EXPECT_OK(device().EnqueueCallback(stream, Increment, &calls));
  Event event = Recorded(stream);
  EXPECT_OK(device().WaitEvent(nullptr, event));
  EXPECT_OK(device().SynchronizeStream(nullptr));
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(Must(device().QueryEvent(event)));
}

TEST_P(Conformance, SeveralThreadsMayCallAtOnce) {
  constexpr int kThreads = 4;
  constexpr int kRounds = 25;
  Counter calls = 0;
  Stream shared = NewStream();
  const auto round = [&]() -> absl::Status {
    FOREBAY_ASSIGN_OR_RETURN(const Address memory, device().Allocate(kMiB));
    FOREBAY_ASSIGN_OR_RETURN(Stream own, device().CreateStream(0));
    FOREBAY_ASSIGN_OR_RETURN(Event event, device().CreateEvent());
    FOREBAY_RETURN_IF_ERROR(device().EnqueueCallback(own, Increment, &calls));
    FOREBAY_RETURN_IF_ERROR(device().RecordEvent(event, own));
    FOREBAY_RETURN_IF_ERROR(device().WaitEvent(shared, event));
    FOREBAY_RETURN_IF_ERROR(device().QueryEvent(event).status());
    FOREBAY_RETURN_IF_ERROR(device().DestroyEvent(event));
    FOREBAY_RETURN_IF_ERROR(device().DestroyStream(own));
    return device().Free({memory, memory + kMiB});
  };
  std::vector<std::thread> threads(kThreads);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < kRounds; ++i) EXPECT_OK(round());
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_OK(device().SynchronizeStream(shared));
  EXPECT_EQ(calls, kThreads * kRounds);
}

}  // namespace
}  // namespace forebay::test
