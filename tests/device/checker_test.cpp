// Each finding of the checker, beside the correct program that is nearest to it.
#include <functional>
#include <utility>

#include "tests/device/sim_fixture.h"

namespace forebay::test {
namespace {

using testing::HasSubstr;

class Checker : public SimFixture {
 protected:
  Range Part(size_t offset, size_t bytes) const { return At(memory.begin + offset, bytes); }

  Handle low = NewPage();
  Handle high = NewPage();
  Range memory = Mapped({low, high});
  Range low_page = Part(0, kPage);
  Stream a = NewStream();
  Stream b = NewStream();
};

// ---- Overlap ----

TEST_F(Checker, LiveBuffersMayTouchButNotShareAByte) {
  Do(sim->AcquireBuffer(Part(100, 100), a));
  Work(Part(0, 100), a);
  Work(Part(200, 100), a);
  EXPECT_EQ(Found(), "");
  Work(Part(199, 100), a);
  EXPECT_EQ(Found(), "overlap");
  EXPECT_THAT(sim->violations()[0], HasSubstr(absl::StrFormat("%#x", memory.begin + 100)));
}

TEST_F(Checker, TheSameBufferHandedOutTwiceIsOneOverlap) {
  Do(sim->AcquireBuffer(memory, a));
  Work(memory, a);
  Do(sim->ReleaseBuffer(memory.begin));
  Work(memory, a);
  EXPECT_EQ(Found(), "overlap");
}

TEST_F(Checker, AnOverlapIsSeenThroughAnAliasToTheByte) {
  const Range view = Mapped({high, low});
  Do(sim->AcquireBuffer(Part(kPage - 10, 20), a));
  Work({view.begin + 10, view.end - 10}, a);
  EXPECT_EQ(Found(), "");
  Work({view.begin + 10, view.end - 9}, a);
  EXPECT_EQ(Found(), "overlap");
  EXPECT_THAT(sim->violations()[0], HasSubstr("through an alias"));
}

TEST_F(Checker, ABufferCanOverlapItself) {
  const Range view = Mapped({low, low});
  Work(At(view.begin + kMiB, kPage), a);
  EXPECT_EQ(Found(), "");
  Work(At(view.begin + kMiB, kPage + 1), a);
  EXPECT_EQ(Found(), "overlap");
  EXPECT_THAT(sim->violations()[0], HasSubstr("itself"));
}

TEST_F(Checker, HandlesThatTookTurnsAtOneAddressAreNotAliases) {
  Do(sim->Unmap(low_page));
  Do(sim->Map(low_page, NewPage()));
  Do(sim->SetAccess(low_page));
  Do(sim->AcquireBuffer(low_page, a));
  Work(Mapped({low}), b);
  EXPECT_EQ(Found(), "");
}

// ---- Early reuse ----

TEST_F(Checker, OnlyTheSameStreamMayReuseAtOnce) {
  Work(memory, a);
  Work(memory, a);
  EXPECT_EQ(Found(), "");
  Work(Part(kPage, 1), b);
  EXPECT_EQ(Found(), "early reuse");
  Work(Part(0, 1), nullptr);
  EXPECT_EQ(Found(), "early reuse");
}

TEST_F(Checker, TimeAloneProvesNothing) {
  Work(memory, a);
  EXPECT_FALSE(Complete(Recorded(a)));
  sim->Advance(1'000'000);
  Work(memory, b);
  EXPECT_EQ(Found(), "early reuse");
}

TEST_F(Checker, CompletionThatTheHostObservedOrdersAReuse) {
  const auto reuse_after = [&](const std::function<void(Event)>& proof) {
    Work(memory, a);
    Event event = Recorded(a);
    sim->Advance(config.lag);
    proof(event);
    Work(memory, b);
    std::swap(a, b);
    return Found();
  };
  EXPECT_EQ(reuse_after([&](Event event) { Complete(event); }), "");
  EXPECT_EQ(reuse_after([&](Event event) { Do(sim->SynchronizeEvent(event)); }), "");
  EXPECT_EQ(reuse_after([&](Event) { Must(sim->QueryStream(a)); }), "");
  EXPECT_EQ(reuse_after([&](Event) { Do(sim->SynchronizeStream(a)); }), "");
  EXPECT_EQ(reuse_after([&](Event) { Do(sim->Synchronize()); }), "");
  EXPECT_EQ(reuse_after([&](Event) { Do(sim->SynchronizeStream(b)); }), "early reuse");
}

TEST_F(Checker, AnEventFromBeforeTheReleaseDoesNotCoverTheBuffer) {
  Do(sim->AcquireBuffer(memory, a));
  Event too_soon = Recorded(a);
  Do(sim->ReleaseBuffer(memory.begin));
  Do(sim->WaitEvent(b, too_soon));
  Do(sim->SynchronizeEvent(too_soon));
  Work(memory, b);
  EXPECT_EQ(Found(), "early reuse");
}

TEST_F(Checker, WaitsOrderTransitivelyButOnlyTheStreamsThatWaited) {
  Stream c = NewStream();
  Work(memory, a);
  Event before_the_wait = Recorded(b);
  Do(sim->WaitEvent(b, Recorded(a)));
  Do(sim->WaitEvent(c, Recorded(b)));
  Do(sim->WaitEvent(nullptr, before_the_wait));
  Work(Part(0, 1), b);
  Work(Part(1, 1), c);
  EXPECT_EQ(Found(), "");
  Work(Part(2, 1), nullptr);
  EXPECT_EQ(Found(), "early reuse");
  Do(sim->SynchronizeStream(c));
  Work(Part(3, 1), nullptr);
  EXPECT_EQ(Found(), "");
}

TEST_F(Checker, AReuseMustFollowEveryStreamThatUsedTheBuffer) {
  Do(sim->AcquireBuffer(memory, a));
  Do(sim->UseBuffer(memory.begin, b));
  Do(sim->ReleaseBuffer(memory.begin));
  Work(Part(0, 1), a);
  Work(Part(1, 1), b);
  EXPECT_EQ(Found(), "early reuse, early reuse");
  Do(sim->WaitEvent(a, Recorded(b)));
  Work(memory, a);
  EXPECT_EQ(Found(), "");
}

TEST_F(Checker, AnEarlyReuseIsSeenThroughAnAliasToTheByte) {
  const Range view = Mapped({high});
  Work(Part(0, kPage + 10), a);
  Work({view.begin + 10, view.end}, b);
  EXPECT_EQ(Found(), "");
  Work({view.begin + 9, view.end}, b);
  EXPECT_EQ(Found(), "early reuse");
}

TEST_F(Checker, AStreamThatInheritsAHandleInheritsNoOrder) {
  Work(memory, a);
  Do(sim->DestroyStream(a));
  ASSERT_EQ(NewStream(), a);
  Work(memory, a);
  EXPECT_EQ(Found(), "early reuse");
}

TEST_F(Checker, ADestroyedStreamsUseEndsWithItsLastWork) {
  Do(sim->AcquireBuffer(memory, a));
  Event last = Recorded(a);
  Do(sim->DestroyStream(a));
  Do(sim->ReleaseBuffer(memory.begin));
  Work(Part(0, 1), b);
  EXPECT_EQ(Found(), "early reuse");
  Do(sim->WaitEvent(b, last));
  Work(memory, b);
  EXPECT_EQ(Found(), "");
}

TEST_F(Checker, ADeviceWideEventOrdersAllEarlierWorkAndNoLater) {
  Work(Part(0, 1), a);
  Work(Part(1, 1), nullptr);
  Do(sim->DestroyStream(a));
  Event all = Must(sim->CreateEvent());
  Do(sim->RecordDeviceEvent(all));
  Work(Part(2, 1), nullptr);
  Do(sim->WaitEvent(b, all));
  Work(Part(0, 2), b);
  EXPECT_EQ(Found(), "");
  Work(Part(2, 1), b);
  EXPECT_EQ(Found(), "early reuse");
}

// ---- Memory that is not there ----

TEST_F(Checker, ABufferMustLieWhollyOnAccessibleMemory) {
  const Range plain = Allocated(1000);
  const Range bare = Reserved(kPage);
  Work(plain, a);
  Work(Range(), a);
  EXPECT_EQ(Found(), "");
  Work(At(plain.begin, 1001), a);
  Work(bare, a);
  Do(sim->Map(bare, NewPage()));
  Work(bare, a);
  EXPECT_EQ(Found(), "inaccessible, inaccessible, inaccessible");
  Do(sim->SetAccess(bare));
  Work(bare, a);
  EXPECT_EQ(Found(), "");
  Do(sim->Unmap(Part(kPage, kPage)));
  Work(Part(0, kPage + 1), a);
  EXPECT_EQ(Found(), "inaccessible");
}

TEST_F(Checker, UnmappingTakesNoPartOfALiveBuffer) {
  const Range view = Mapped({low, high});
  Do(sim->AcquireBuffer(Part(kPage - 1, 2), a));
  Do(sim->Synchronize());
  Do(sim->Unmap(At(view.begin, kPage)));
  EXPECT_EQ(Found(), "");
  Do(sim->Unmap(low_page));
  Do(sim->Unmap(Part(kPage, kPage)));
  EXPECT_EQ(Found(), "live buffer, live buffer");
}

TEST_F(Checker, UnmappingNeedsCompletionThatTheHostObserved) {
  Work(memory, a);
  Event event = Recorded(a);
  Do(sim->WaitEvent(b, event));
  sim->Advance(1'000'000);
  Do(sim->Unmap(low_page));
  EXPECT_EQ(Found(), "early unmap");
  EXPECT_TRUE(Complete(event));
  Do(sim->Unmap(Part(kPage, kPage)));
  EXPECT_EQ(Found(), "");
}

TEST_F(Checker, OnlyWorkThroughAMappingForbidsUnmappingIt) {
  const Range idle_view = Mapped({low});
  const Range used_view = Mapped({low});
  Work(used_view, a);
  Work(low_page, a);
  Do(sim->Unmap(idle_view));
  EXPECT_EQ(Found(), "");
  Do(sim->Unmap(used_view));
  EXPECT_EQ(Found(), "early unmap");
}

TEST_F(Checker, APlainFreeWaitsForWorkButNotForLiveBuffers) {
  const Range released = Allocated(kPage);
  const Range live = Allocated(kPage);
  Work(released, a);
  Work(memory, a);
  Do(sim->Free(released));
  Work(memory, b);
  EXPECT_EQ(Found(), "");
  Do(sim->AcquireBuffer(At(live.begin + 1, 1), a));
  Do(sim->Free(live));
  EXPECT_EQ(Found(), "live buffer");
}

// ---- Reporting ----

TEST_F(Checker, AnUnknownBufferIsAnErrorOfTheCall) {
  Work(memory, a);
  EXPECT_THAT(sim->UseBuffer(memory.begin, a), FailsWith(FOREBAY_INVALID_ARGUMENT, "no acquired"));
  EXPECT_THAT(sim->ReleaseBuffer(memory.begin), FailsWith(FOREBAY_INVALID_ARGUMENT, "no acquired"));
}

TEST_F(Checker, AllViolationsAreCountedAndTheFirstHundredDescribed) {
  for (int i = 0; i < 150; ++i) Work(At(1, 1), a);
  EXPECT_EQ(sim->counters().violations, 150U);
  EXPECT_EQ(sim->violations().size(), 100U);
  Found();
}

}  // namespace
}  // namespace forebay::test
