// The simulated device's clock, streams and events.
#include <algorithm>
#include <set>
#include <thread>

#include "tests/device/sim_fixture.h"

namespace forebay::test {
namespace {

class SimStreams : public SimFixture {
 protected:
  uint64_t TicksUntil(Event event) {
    uint64_t ticks = 0;
    for (; !Complete(event) && ticks < 1000; ++ticks) sim->Advance(1);
    return ticks;
  }

  std::vector<uint64_t> Delays(uint64_t seed, bool with_buffers = false) {
    config.jitter = 3;
    config.seed = seed;
    Restart();
    const Range memory = Allocated(1);
    std::vector<uint64_t> delays(100);
    for (uint64_t& delay : delays) {
      if (with_buffers) Work(memory, nullptr);
      delay = TicksUntil(Recorded(nullptr));
    }
    return delays;
  }
};

TEST_F(SimStreams, AnEventCompletesLagTicksAfterItsRecord) {
  for (const uint64_t lag : {0, 1, 64}) {
    config.lag = lag;
    Restart();
    EXPECT_EQ(TicksUntil(Recorded(nullptr)), lag);
  }
  Event first = Recorded(nullptr);
  sim->Advance(10);
  Event second = Recorded(nullptr);
  EXPECT_EQ(TicksUntil(first), 54U);
  EXPECT_EQ(TicksUntil(second), 10U);
}

TEST_F(SimStreams, TheLargestLagMeansNever) {
  config.lag = config.jitter = UINT64_MAX;
  Restart();
  sim->Advance(5);
  Event event = Recorded(nullptr);
  sim->Advance(UINT64_MAX / 2);
  EXPECT_FALSE(Complete(event));
}

TEST_F(SimStreams, JitterStaysInItsRangeAndFollowsItsSeed) {
  const std::vector<uint64_t> delays = Delays(1);
  EXPECT_EQ(std::set(delays.begin(), delays.end()), (std::set<uint64_t>{64, 65, 66, 67}));
  EXPECT_EQ(Delays(1), delays);
  EXPECT_NE(Delays(2), delays);
}

TEST_F(SimStreams, TellingTheCheckerAboutBuffersMovesNoEvent) {
  EXPECT_EQ(Delays(1, /*with_buffers=*/true), Delays(1));
}

TEST_F(SimStreams, JitterNeverReordersAStreamOrOvertakesAWait) {
  config.jitter = 200;
  Restart();
  std::vector<Event> events;
  for (int i = 0; i < 20; ++i) {
    Stream stream = NewStream();
    if (i > 0) Do(sim->WaitEvent(stream, events.back()));
    events.push_back(Recorded(stream));
    events.push_back(Recorded(stream));
  }
  for (int tick = 0; tick < 264; ++tick) {
    sim->Advance(1);
    ASSERT_TRUE(std::ranges::is_partitioned(events, [&](Event event) { return Complete(event); }));
  }
  EXPECT_TRUE(Complete(events.back()));
}

TEST_F(SimStreams, ASynchronisationCompletesWhatItCoversAndNothingElse) {
  Stream source = NewStream();
  Stream waiting = NewStream();
  Event awaited = Recorded(source);
  Event later = Recorded(source);
  Event on_default = Recorded(nullptr);
  Do(sim->WaitEvent(waiting, awaited));
  Do(sim->SynchronizeStream(waiting));
  EXPECT_TRUE(Complete(awaited));
  EXPECT_FALSE(Complete(later));
  Do(sim->SynchronizeEvent(later));
  EXPECT_FALSE(Complete(on_default));
  Do(sim->Synchronize());
  EXPECT_TRUE(Complete(on_default));

  const forebay_sim_counters counters = sim->counters();
  EXPECT_EQ(counters.host_waits, 3U);
  EXPECT_EQ(counters.stream_waits, 1U);
  EXPECT_EQ(counters.event_calls, 8U);
  EXPECT_EQ(counters.driver_calls, 16U);
}

TEST_F(SimStreams, EachStepOfABuffersLifeKeepsItsStreamsBusy) {
  const Range buffer = Allocated(1);
  Stream other = NewStream();
  const auto busy_then_idle = [&](Stream stream) {
    const bool busy = !Must(sim->QueryStream(stream));
    sim->Advance(config.lag);
    return busy && Must(sim->QueryStream(stream));
  };
  Do(sim->AcquireBuffer(buffer, nullptr));
  EXPECT_TRUE(busy_then_idle(nullptr));
  Do(sim->UseBuffer(buffer.begin, other));
  EXPECT_TRUE(busy_then_idle(other));
  Do(sim->ReleaseBuffer(buffer.begin));
  EXPECT_FALSE(Must(sim->QueryStream(nullptr)));
  EXPECT_TRUE(busy_then_idle(other));
}

TEST_F(SimStreams, AStallHoldsOnlyWhatWasNotYetDue) {
  Event due = Recorded(nullptr);
  sim->Advance(config.lag);
  Event not_due = Recorded(nullptr);
  Do(sim->SetStalled(nullptr, true));
  sim->Advance(1'000'000);
  EXPECT_TRUE(Complete(due));
  EXPECT_FALSE(Complete(not_due));
  Do(sim->SetStalled(nullptr, false));
  EXPECT_TRUE(Complete(not_due));
}

TEST_F(SimStreams, AHostWaitBehindAStallIsAHangAndEndsTheStall) {
  Stream stalled = NewStream();
  Do(sim->SetStalled(stalled, true));
  Do(sim->Synchronize());
  EXPECT_EQ(Found(), "");
  Do(sim->WaitEvent(nullptr, Recorded(stalled)));
  Do(sim->SynchronizeStream(nullptr));
  EXPECT_EQ(Found(), "hang");
  EXPECT_EQ(TicksUntil(Recorded(stalled)), config.lag);
}

TEST_F(SimStreams, ADestroyedStreamsHandleGoesToTheNextStreamWithoutItsWork) {
  Stream old = NewStream();
  const uint64_t old_id = Must(sim->InspectStream(old)).id;
  Event event = Recorded(old);
  Do(sim->DestroyStream(old));
  ASSERT_EQ(NewStream(), old);
  EXPECT_NE(Must(sim->InspectStream(old)).id, old_id);
  Do(sim->SynchronizeStream(old));
  EXPECT_EQ(TicksUntil(event), config.lag);
}

TEST_F(SimStreams, ACallOnADeadStreamOrEventIsRefused) {
  Stream dead = NewStream();
  Event gone = Recorded(dead);
  Do(sim->DestroyStream(dead));
  Do(sim->DestroyEvent(gone));
  Event event = Recorded(nullptr);
  ExpectRefused(sim->DestroyStream(dead), "destroyed");
  ExpectRefused(sim->InspectStream(dead).status(), "destroyed");
  ExpectRefused(sim->QueryStream(dead).status(), "destroyed");
  ExpectRefused(sim->SynchronizeStream(dead), "destroyed");
  ExpectRefused(sim->RecordEvent(event, dead), "destroyed");
  ExpectRefused(sim->WaitEvent(dead, event), "destroyed");
  ExpectRefused(sim->AcquireBuffer(Allocated(1), dead), "destroyed");
  ExpectRefused(sim->DestroyEvent(gone), "destroyed");
  ExpectRefused(sim->RecordEvent(gone, nullptr), "destroyed");
  ExpectRefused(sim->RecordDeviceEvent(gone), "destroyed");
  ExpectRefused(sim->QueryEvent(gone).status(), "destroyed");
  ExpectRefused(sim->SynchronizeEvent(gone), "destroyed");
  ExpectRefused(sim->WaitEvent(nullptr, gone), "destroyed");
  ExpectRefused(sim->DestroyStream(nullptr), "default stream");
  ExpectRefused(sim->DestroyStream(SimDevice::PerThreadStream()), "default stream");
}

TEST_F(SimStreams, ThePerThreadStreamIsAnotherOnEachThread) {
  Stream stream = SimDevice::PerThreadStream();
  const StreamInfo here = Must(sim->InspectStream(stream));
  EXPECT_TRUE(here.per_thread);
  Recorded(stream);
  std::set<uint64_t> ids = {here.id, Must(sim->InspectStream(nullptr)).id};
  for (int i = 0; i < 2; ++i) {
    std::thread([&] {
      ids.insert(Must(sim->InspectStream(stream)).id);
      EXPECT_TRUE(Must(sim->QueryStream(stream)));
    }).join();
  }
  EXPECT_EQ(ids.size(), 4U);
  EXPECT_FALSE(Must(sim->QueryStream(stream)));
}

TEST_F(SimStreams, ACallbackThatCallsTheDeviceIsRefusedInsteadOfHanging) {
  const auto call_back = [](void* device) {
    EXPECT_FALSE(static_cast<SimDevice*>(device)->Synchronize().ok());
  };
  Do(sim->EnqueueCallback(nullptr, call_back, sim.get()));
  Do(sim->Synchronize());
  EXPECT_EQ(Found(), "broken rule");
}

TEST_F(SimStreams, AVeryLongChainOfWaitsCompletes) {
  Event first = Recorded(nullptr);
  Event event = Recorded(nullptr);
  for (int i = 0; i < 50'000; ++i) {
    Stream stream = NewStream();
    Do(sim->WaitEvent(stream, event));
    Do(sim->RecordEvent(event, stream));
    Do(sim->DestroyStream(stream));
  }
  Do(sim->SynchronizeEvent(event));
  EXPECT_TRUE(Complete(first));
}

TEST_F(SimStreams, RealBytesChangeWhenTheWorkCompletesInTheOrderOfTheClock) {
  UseRealBytes();
  const Range memory = Allocated(1);
  Do(sim->Fill(memory.begin, 1, 1, NewStream()));
  sim->Advance(1);
  Do(sim->Fill(memory.begin, 2, 1, nullptr));
  EXPECT_EQ(FirstByte(memory), 0);
  sim->Advance(config.lag);
  Must(sim->Memory());
  EXPECT_EQ(FirstByte(memory), 2);
}

TEST_F(SimStreams, AWrongReuseThroughAnAliasCorruptsRealBytes) {
  UseRealBytes();
  const Handle page = NewPage();
  const Range home = Mapped({page});
  const Range view = Mapped({page});
  Stream second = NewStream();
  Do(sim->Fill(home.begin, 1, kPage, nullptr));
  Do(sim->AcquireBuffer(view, second));
  EXPECT_EQ(Found(), "early reuse");
  Do(sim->Fill(view.begin, 2, kPage, second));
  Do(sim->SynchronizeStream(second));
  EXPECT_EQ(FirstByte(view), 2);
  Do(sim->Synchronize());
  EXPECT_EQ(FirstByte(view), 1);
}

TEST_F(SimStreams, ACopyNeverTouchesMemoryThatIsGone) {
  UseRealBytes();
  const Range range = Mapped({NewPage()});
  ExpectRefused(sim->Fill(range.begin, 1, kPage + 1, nullptr), "accessible");
  Do(sim->Fill(range.begin, 1, kPage, nullptr));
  Do(sim->Unmap(range));
  Do(sim->Synchronize());
  EXPECT_EQ(Found(), "early unmap");
}

}  // namespace
}  // namespace forebay::test
