#include "tests/device/conformance.h"

#include <chrono>
#include <thread>

#include "tests/support/status.h"

namespace forebay::test {
namespace {

// Only a failing rule waits this long: it turns a hang into a failure.
constexpr std::chrono::seconds kPatience{60};

}  // namespace

void Subject::Hold(Device& device, Stream stream) {
  release_ = {};
  released_ = release_.get_future();
  const auto block = [](void* released) {
    if (static_cast<std::future<void>*>(released)->wait_for(kPatience) !=
        std::future_status::ready) {
      ADD_FAILURE() << "a call waited for the held stream";
    }
  };
  ASSERT_OK(device.EnqueueCallback(stream, block, &released_));
}

void Subject::Release(Device& /*device*/, Stream /*stream*/, bool /*destroyed*/) {
  release_.set_value();
}

void Subject::LetTimePass() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

void Conformance::SetUp() {
  subject_ = GetParam().make();
  const absl::Status available = backend().DeviceCount().status();
  if (CodeOf(available) == FOREBAY_UNAVAILABLE) GTEST_SKIP() << available.message();
  device_ = Must(backend().Open(0));
}

void Conformance::TearDown() {
  if (!device_) return;
  if (held_) Release();
  EXPECT_OK(device().Synchronize());
  for (const Range memory : allocations_) EXPECT_OK(device().Free(memory));
  for (const Range range : reservations_)
    EXPECT_OK(Must(device().virtual_memory())->Unreserve(range));
  for (Event event : events_) EXPECT_OK(device().DestroyEvent(event));
  for (Stream stream : streams_) EXPECT_OK(device().DestroyStream(stream));
  if (violations_allowed_) return;
  EXPECT_THAT(subject_->Violations(), testing::IsEmpty());
}

Conformance::Bytes Conformance::Read(Device& device, Range range, Stream stream) {
  Bytes bytes(range.size());
  EXPECT_OK(Must(device.copies())->CopyToHost(bytes.data(), range.begin, bytes.size(), stream));
  EXPECT_OK(device.SynchronizeStream(stream));
  return bytes;
}

Range Conformance::NewMemory(size_t bytes) {
  const Address begin = Must(device().Allocate(bytes));
  return allocations_.emplace_back(Range{begin, begin + bytes});
}

Range Conformance::NewReservation() {
  const size_t page = device().traits().granularity;
  return reservations_.emplace_back(At(Must(Must(device().virtual_memory())->Reserve(page)), page));
}

void Conformance::MapPage(Range range, std::optional<VirtualMemory::Handle> handle) {
  VirtualMemory& pages = *Must(device().virtual_memory());
  if (!handle) handle = Must(pages.Create(range.size()));
  EXPECT_OK(pages.Map(range, *handle));
  EXPECT_OK(pages.SetAccess(range));
  EXPECT_OK(pages.Release(*handle));
}

std::vector<MemorySource*> Conformance::Sources() {
  std::vector<MemorySource*> sources = {&device()};
  for (const auto& other : {device().pinned_memory(), device().managed_memory()}) {
    if (other.ok()) sources.push_back(*other);
  }
  return sources;
}

Stream Conformance::NewStream(int priority) {
  return streams_.emplace_back(Must(device().CreateStream(priority)));
}

Event Conformance::NewEvent() { return events_.emplace_back(Must(device().CreateEvent())); }

Event Conformance::Recorded(Stream stream) {
  Event event = NewEvent();
  EXPECT_OK(device().RecordEvent(event, stream));
  return event;
}

void Conformance::Destroy(Stream stream) {
  EXPECT_OK(device().DestroyStream(stream));
  std::erase(streams_, stream);
  if (stream == held_) held_is_destroyed_ = true;
}

void Conformance::Hold(Stream stream) {
  held_ = stream;
  subject_->Hold(device(), stream);
}

void Conformance::Release() {
  subject_->Release(device(), std::exchange(held_, nullptr), held_is_destroyed_);
}

bool Conformance::Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    subject_->LetTimePass();
  }
  return true;
}

bool Conformance::Completes(Event event) {
  return Eventually([&] { return Must(device().QueryEvent(event)); });
}

bool Conformance::StaysPending(Event event) {
  for (int look = 0; look < 10; ++look) {
    subject_->LetTimePass();
    if (Must(device().QueryEvent(event))) return false;
  }
  return true;
}

}  // namespace forebay::test
