// Rules for the capabilities: properties, copies, device-wide events and virtual memory.
#include <algorithm>
#include <cstdint>
#include <numeric>

#include "device/conformance/trial.h"
#include "device/properties.h"

namespace forebay::conformance {
namespace {

bool AllAre(const std::vector<uint8_t>& bytes, uint8_t value) {
  return std::ranges::all_of(bytes, [&](uint8_t byte) { return byte == value; });
}

FOREBAY_RULE("a capability is there or says that it is not implemented") {
  const std::string lacking = " is not implemented on the " + device().traits().backend + " device";
  for (const Feature& feature : AllFeatures()) {
    const absl::Status answer = feature.ask(device());
    if (!answer.ok()) MustFail(answer, FOREBAY_UNIMPLEMENTED, lacking);
  }
}

FOREBAY_RULE("each property is unknown or in its range") {
  const forebay_properties all = Must(PropertiesOf(device()));
  for (const int64_t count :
       {all.memory_bytes, all.multiprocessors, all.threads_per_block,
        all.threads_per_multiprocessor, all.blocks_per_multiprocessor,
        all.registers_per_multiprocessor, all.warp_size, all.preferred_vector_width,
        all.grid_limits[0], all.grid_limits[1], all.grid_limits[2], all.block_limits[0],
        all.block_limits[1], all.block_limits[2]}) {
    REQUIRE(count == FOREBAY_UNKNOWN || count > 0);
  }
  for (const int64_t number : {all.compute_major, all.compute_minor, all.shared_bytes_per_block}) {
    REQUIRE(number >= FOREBAY_UNKNOWN);
  }
  for (const int64_t answer :
       {all.fp16, all.bf16, all.cooperative_launch, all.dnn_library, all.shares_host_memory}) {
    REQUIRE(answer == FOREBAY_UNKNOWN || answer == 0 || answer == 1);
  }
}

FOREBAY_RULE("every on-chip setting is taken, if only to be ignored") {
  auto& on_chip = Need(device().on_chip_memory());
  for (const auto size :
       {FOREBAY_BANKS_FOUR_BYTES, FOREBAY_BANKS_EIGHT_BYTES, FOREBAY_BANKS_DEFAULT}) {
    Must(on_chip.SetBankSize(size));
  }
  for (const auto preference :
       {FOREBAY_PREFER_SHARED, FOREBAY_PREFER_L1, FOREBAY_PREFER_EQUAL, FOREBAY_PREFER_NONE}) {
    Must(on_chip.SetCachePreference(nullptr, preference));
  }
}

// ---- Copies ----

FOREBAY_RULE("bytes survive a copy to within and from the device") {
  auto& copier = Need(device().copies());
  Bytes sent(100'003);
  const Range first = NewMemory(sent.size());
  const Range second = At(NewMemory(3 * kMiB).begin + 7, sent.size());
  uint8_t start = 1;
  for (Stream stream : {Stream{}, NewStream()}) {
    std::iota(sent.begin(), sent.end(), start++);
    Must(copier.CopyToDevice(first.begin, sent.data(), sent.size(), stream));
    Must(copier.CopyWithin(second.begin, first.begin, sent.size(), stream));
    REQUIRE(Read(device(), second, stream) == sent);
  }
}

FOREBAY_RULE("a fill sets exactly its range") {
  auto& copier = Need(device().copies());
  const Range memory = NewMemory(8);
  Stream stream = NewStream();
  Must(copier.Fill(memory.begin, 1, 8, stream));
  Must(copier.Fill(memory.begin + 3, 0xff, 2, stream));
  REQUIRE(Read(device(), memory, stream) == (Bytes{1, 1, 1, 0xff, 0xff, 1, 1, 1}));
}

FOREBAY_RULE("a wait orders the bytes that two streams write") {
  auto& copier = Need(device().copies());
  const Range memory = NewMemory(4 * kKiB);
  Stream first = NewStream();
  Stream second = NewStream();
  // A GPU may load the code of a fill on first use, and wait for the device to do so.
  Must(copier.Fill(memory.begin, 0, memory.size(), first));
  Must(device().Synchronize());

  Hold(first);
  Must(copier.Fill(memory.begin, 1, memory.size(), first));
  Must(device().WaitEvent(second, Recorded(first)));
  Must(copier.Fill(memory.begin, 2, memory.size(), second));
  REQUIRE(StaysPending(Recorded(second)));
  Release();
  Must(device().Synchronize());
  REQUIRE(AllAre(Read(device(), memory, second), 2));
}

// ---- Device-wide events ----

FOREBAY_RULE("a device-wide event waits for every stream") {
  auto& events = Need(device().device_events());
  Stream busy = NewStream();
  Stream waiting = NewStream();
  Event all = NewEvent();
  Hold(busy);
  Event on_busy = Recorded(busy);
  Must(events.RecordDeviceEvent(all));
  Must(device().WaitEvent(waiting, all));
  Event behind = Recorded(waiting);
  REQUIRE(StaysPending(all));
  REQUIRE(StaysPending(behind));
  Release();
  REQUIRE(Completes(behind));
  REQUIRE(Must(device().QueryEvent(all)));
  REQUIRE(Must(device().QueryEvent(on_busy)));
}

FOREBAY_RULE("a device-wide event covers destroyed streams") {
  auto& events = Need(device().device_events());
  Stream stream = NewStream();
  Event all = NewEvent();
  Hold(stream);
  Event last = Recorded(stream);
  Destroy(stream);
  Must(events.RecordDeviceEvent(all));
  REQUIRE(!Must(device().QueryEvent(all)));
  Release();
  Must(device().SynchronizeEvent(all));
  REQUIRE(Must(device().QueryEvent(last)));
}

// ---- Virtual memory ----

FOREBAY_RULE("reservations are aligned disjoint and take no memory") {
  auto& pages = Need(device().virtual_memory());
  const size_t page = device().traits().granularity;
  const size_t bytes = RoundUp(2 * Must(device().Memory()).total, page);
  const Range large = At(Must(pages.Reserve(bytes)), bytes);
  const Range small = At(Must(pages.Reserve(page)), page);
  REQUIRE(large.begin % page == 0U);
  REQUIRE(small.begin % page == 0U);
  REQUIRE(!large.Overlaps(small));
  REQUIRE(!large.Overlaps(NewMemory(page)));
  Must(pages.Unreserve(large));
  Must(pages.Unreserve(small));
}

FOREBAY_RULE("a handle larger than the device is out of memory") {
  auto& pages = Need(device().virtual_memory());
  const size_t bytes = RoundUp(Must(device().Memory()).total + kGiB, device().traits().granularity);
  MustFail(pages.Create(bytes), FOREBAY_OUT_OF_MEMORY, device().name());
}

FOREBAY_RULE("a size off the granularity is a device error") {
  auto& pages = Need(device().virtual_memory());
  AllowViolations();
  MustFail(pages.Create(device().traits().granularity + 1), FOREBAY_DEVICE_ERROR, device().name());
}

FOREBAY_RULE("a handle goes back once released and unmapped in either order") {
  auto& pages = Need(device().virtual_memory());
  const MemoryInfo memory = Must(device().Memory());
  const size_t bytes = RoundUp(memory.free / 8, device().traits().granularity);
  const Range range = At(Must(pages.Reserve(bytes)), bytes);
  for (const bool release_first : {true, false}) {
    for (size_t sum = 0; sum <= memory.total; sum += bytes) {
      const auto handle = Must(pages.Create(bytes));
      Must(pages.Map(range, handle));
      Must(release_first ? pages.Release(handle) : pages.Unmap(range));
      Must(release_first ? pages.Unmap(range) : pages.Release(handle));
    }
  }
  Must(pages.Unreserve(range));
}

FOREBAY_RULE("handles mapped again in another order show the same bytes") {
  auto& pages = Need(device().virtual_memory());
  auto& copier = Need(device().copies());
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
  for (const auto& [range, handle] : mappings) Must(pages.Map(range, handle));
  Must(pages.SetAccess(home));
  Must(pages.SetAccess(view));
  Must(pages.Release(small));
  Must(pages.Release(large));

  Stream stream = NewStream();
  const Bytes sent = {1, 2, 3, 4};
  Must(copier.CopyToDevice(view.begin + 2 * page - 2, sent.data(), sent.size(), stream));
  Must(device().SynchronizeStream(stream));
  REQUIRE(Read(device(), At(home.end - 2, 2), stream) == (Bytes{1, 2}));
  REQUIRE(Read(device(), At(home.begin, 2), stream) == (Bytes{3, 4}));

  for (const auto& [range, handle] : mappings) Must(pages.Unmap(range));
  Must(pages.Unreserve(home));
  Must(pages.Unreserve(view));
}

FOREBAY_RULE("a handle keeps its bytes while it is mapped nowhere") {
  auto& pages = Need(device().virtual_memory());
  auto& copier = Need(device().copies());
  const size_t page = device().traits().granularity;
  const Range range = At(Must(pages.Reserve(page)), page);
  const std::vector handles = {Must(pages.Create(page)), Must(pages.Create(page))};
  const Range tail = At(range.end - 64, 64);
  for (const bool writing : {true, false}) {
    uint8_t value = 0;
    for (const auto handle : handles) {
      Must(pages.Map(range, handle));
      Must(pages.SetAccess(range));
      ++value;
      if (writing) {
        Must(copier.Fill(tail.begin, value, tail.size(), nullptr));
      }
      REQUIRE(AllAre(Read(device(), tail, nullptr), value));
      Must(pages.Unmap(range));
    }
  }
  for (const auto handle : handles) Must(pages.Release(handle));
  Must(pages.Unreserve(range));
}

}  // namespace
}  // namespace forebay::conformance
