// Rules for the capabilities: copies, device-wide events and virtual memory.
#include <cstdint>
#include <numeric>

#include "tests/device/conformance.h"
#include "tests/support/status.h"

namespace forebay::test {
namespace {

using testing::Each;

void ExpectAnswer(const absl::Status& answer, Has expected, const std::string& lacking) {
  if (expected == Has::kYes) {
    EXPECT_OK(answer);
  } else if (expected == Has::kNo || !answer.ok()) {
    EXPECT_THAT(answer, FailsWith(FOREBAY_UNIMPLEMENTED, lacking));
  }
}

TEST_P(Conformance, ACapabilityIsThereOrSaysThatItIsNotImplemented) {
  const std::string lacking = " is not implemented on the " + device().traits().backend + " device";
  ExpectAnswer(device().copies().status(), GetParam().copies, "copying" + lacking);
  ExpectAnswer(device().device_events().status(), GetParam().device_events,
               "a device-wide event" + lacking);
  ExpectAnswer(device().virtual_memory().status(), GetParam().virtual_memory,
               "virtual memory" + lacking);
  ExpectAnswer(device().graphs().status(), GetParam().graphs, "graph capture" + lacking);
  ExpectAnswer(device().peers().status(), GetParam().peers, "peer access" + lacking);
  ExpectAnswer(device().sharing().status(), GetParam().sharing, "between processes" + lacking);
  ExpectAnswer(device().pinned_memory().status(), GetParam().pinned_memory,
               "pinned memory" + lacking);
  ExpectAnswer(device().managed_memory().status(), GetParam().managed_memory,
               "managed memory" + lacking);
}

// ---- Copies ----

TEST_P(Conformance, BytesSurviveACopyToWithinAndFromTheDevice) {
  SKIP_WITHOUT(copier, copies);
  Bytes sent(100'003);
  const Range first = NewMemory(sent.size());
  const Range second = At(NewMemory(3 * kMiB).begin + 7, sent.size());
  uint8_t start = 1;
  for (Stream stream : {Stream{}, NewStream()}) {
    std::iota(sent.begin(), sent.end(), start++);
    EXPECT_OK(copier.CopyToDevice(first.begin, sent.data(), sent.size(), stream));
    EXPECT_OK(copier.CopyWithin(second.begin, first.begin, sent.size(), stream));
    EXPECT_EQ(Read(device(), second, stream), sent);
  }
}

TEST_P(Conformance, AFillSetsExactlyItsRange) {
  SKIP_WITHOUT(copier, copies);
  const Range memory = NewMemory(8);
  Stream stream = NewStream();
  EXPECT_OK(copier.Fill(memory.begin, 1, 8, stream));
  EXPECT_OK(copier.Fill(memory.begin + 3, 0xff, 2, stream));
  EXPECT_EQ(Read(device(), memory, stream), (Bytes{1, 1, 1, 0xff, 0xff, 1, 1, 1}));
}

TEST_P(Conformance, AWaitOrdersTheBytesThatTwoStreamsWrite) {
  SKIP_WITHOUT(copier, copies);
  const Range memory = NewMemory(4 * kKiB);
  Stream first = NewStream();
  Stream second = NewStream();
  // A GPU may load the code of a fill on first use, and wait for the device to do so.
  EXPECT_OK(copier.Fill(memory.begin, 0, memory.size(), first));
  EXPECT_OK(device().Synchronize());

  Hold(first);
  EXPECT_OK(copier.Fill(memory.begin, 1, memory.size(), first));
  EXPECT_OK(device().WaitEvent(second, Recorded(first)));
  EXPECT_OK(copier.Fill(memory.begin, 2, memory.size(), second));
  EXPECT_TRUE(StaysPending(Recorded(second)));
  Release();
  EXPECT_OK(device().Synchronize());
  EXPECT_THAT(Read(device(), memory, second), Each(2));
}

// ---- Device-wide events ----

TEST_P(Conformance, ADeviceWideEventWaitsForEveryStream) {
  SKIP_WITHOUT(events, device_events);
  Stream busy = NewStream();
  Stream waiting = NewStream();
  Event all = NewEvent();
  Hold(busy);
  Event on_busy = Recorded(busy);
  EXPECT_OK(events.RecordDeviceEvent(all));
  EXPECT_OK(device().WaitEvent(waiting, all));
  Event behind = Recorded(waiting);
  EXPECT_TRUE(StaysPending(all));
  EXPECT_TRUE(StaysPending(behind));
  Release();
  EXPECT_TRUE(Completes(behind));
  EXPECT_TRUE(Must(device().QueryEvent(all)));
  EXPECT_TRUE(Must(device().QueryEvent(on_busy)));
}

TEST_P(Conformance, ADeviceWideEventCoversDestroyedStreams) {
  SKIP_WITHOUT(events, device_events);
  Stream stream = NewStream();
  Event all = NewEvent();
  Hold(stream);
  Event last = Recorded(stream);
  Destroy(stream);
  EXPECT_OK(events.RecordDeviceEvent(all));
  EXPECT_FALSE(Must(device().QueryEvent(all)));
  Release();
  EXPECT_OK(device().SynchronizeEvent(all));
  EXPECT_TRUE(Must(device().QueryEvent(last)));
}

// ---- Virtual memory ----

TEST_P(Conformance, ReservationsAreAlignedDisjointAndTakeNoMemory) {
  SKIP_WITHOUT(pages, virtual_memory);
  const size_t page = device().traits().granularity;
  const size_t bytes = RoundUp(2 * Must(device().Memory()).total, page);
  const Range large = At(Must(pages.Reserve(bytes)), bytes);
  const Range small = At(Must(pages.Reserve(page)), page);
  EXPECT_EQ(large.begin % page, 0U);
  EXPECT_EQ(small.begin % page, 0U);
  EXPECT_FALSE(large.Overlaps(small));
  EXPECT_FALSE(large.Overlaps(NewMemory(page)));
  EXPECT_OK(pages.Unreserve(large));
  EXPECT_OK(pages.Unreserve(small));
}

TEST_P(Conformance, AHandleLargerThanTheDeviceIsOutOfMemory) {
  SKIP_WITHOUT(pages, virtual_memory);
  const size_t bytes = RoundUp(Must(device().Memory()).total + kGiB, device().traits().granularity);
  EXPECT_THAT(pages.Create(bytes), FailsWith(FOREBAY_OUT_OF_MEMORY, device().name()));
}

TEST_P(Conformance, ASizeOffTheGranularityIsADeviceError) {
  SKIP_WITHOUT(pages, virtual_memory);
  AllowViolations();
  EXPECT_THAT(pages.Create(device().traits().granularity + 1),
              FailsWith(FOREBAY_DEVICE_ERROR, device().name()));
}

TEST_P(Conformance, AHandleGoesBackOnceReleasedAndUnmappedInEitherOrder) {
  SKIP_WITHOUT(pages, virtual_memory);
  const MemoryInfo memory = Must(device().Memory());
  const size_t bytes = RoundUp(memory.free / 8, device().traits().granularity);
  const Range range = At(Must(pages.Reserve(bytes)), bytes);
  for (const bool release_first : {true, false}) {
    for (size_t sum = 0; sum <= memory.total; sum += bytes) {
      const auto handle = Must(pages.Create(bytes));
      ASSERT_OK(pages.Map(range, handle));
      ASSERT_OK(release_first ? pages.Release(handle) : pages.Unmap(range));
      ASSERT_OK(release_first ? pages.Unmap(range) : pages.Release(handle));
    }
  }
  EXPECT_OK(pages.Unreserve(range));
}

TEST_P(Conformance, HandlesMappedAgainInAnotherOrderShowTheSameBytes) {
  SKIP_WITHOUT(pages, virtual_memory);
  SKIP_WITHOUT(copier, copies);
  const size_t page = device().traits().granularity;
  const Range home = At(Must(pages.Reserve(3 * page)), 3 * page);
  const Range view = At(Must(pages.Reserve(3 * page)), 3 * page);
  const auto small = Must(pages.Create(page));
  const auto large = Must(pages.Create(2 * page));
  const std::vector<std::pair<Range, VirtualMemory::Handle>> mappings = {
      {At(home.begin, page), small},
      {At(home.begin + page, 2 * page), large},
      {At(view.begin, 2 * page), large},
      {At(view.begin + 2 * page, page), small}};
  for (const auto& [range, handle] : mappings) ASSERT_OK(pages.Map(range, handle));
  ASSERT_OK(pages.SetAccess(home));
  ASSERT_OK(pages.SetAccess(view));
  EXPECT_OK(pages.Release(small));
  EXPECT_OK(pages.Release(large));

  Stream stream = NewStream();
  const Bytes sent = {1, 2, 3, 4};
  EXPECT_OK(copier.CopyToDevice(view.begin + 2 * page - 2, sent.data(), sent.size(), stream));
  EXPECT_OK(device().SynchronizeStream(stream));
  EXPECT_EQ(Read(device(), At(home.end - 2, 2), stream), (Bytes{1, 2}));
  EXPECT_EQ(Read(device(), At(home.begin, 2), stream), (Bytes{3, 4}));

  for (const auto& [range, handle] : mappings) EXPECT_OK(pages.Unmap(range));
  EXPECT_OK(pages.Unreserve(home));
  EXPECT_OK(pages.Unreserve(view));
}

TEST_P(Conformance, AHandleKeepsItsBytesWhileItIsMappedNowhere) {
  SKIP_WITHOUT(pages, virtual_memory);
  SKIP_WITHOUT(copier, copies);
  const size_t page = device().traits().granularity;
  const Range range = At(Must(pages.Reserve(page)), page);
  const std::vector handles = {Must(pages.Create(page)), Must(pages.Create(page))};
  const Range tail = At(range.end - 64, 64);
  for (const bool writing : {true, false}) {
    uint8_t value = 0;
    for (const auto handle : handles) {
      ASSERT_OK(pages.Map(range, handle));
      ASSERT_OK(pages.SetAccess(range));
      ++value;
      if (writing) {
        EXPECT_OK(copier.Fill(tail.begin, value, tail.size(), nullptr));
      }
      EXPECT_THAT(Read(device(), tail, nullptr), Each(value));
      ASSERT_OK(pages.Unmap(range));
    }
  }
  for (const auto handle : handles) EXPECT_OK(pages.Release(handle));
  EXPECT_OK(pages.Unreserve(range));
}

}  // namespace
}  // namespace forebay::test
