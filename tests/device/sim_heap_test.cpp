// The simulated device's own use of the heap. A program of its own, since it replaces operator new.
#include <malloc.h>

#include <cstdlib>
#include <functional>
#include <new>

#include "tests/device/sim_fixture.h"

namespace {

size_t allocations = 0;
size_t live_bytes = 0;

}  // namespace

[[gnu::noinline]] void* operator new(size_t bytes) {
  void* const pointer = std::malloc(bytes);
  if (!pointer) throw std::bad_alloc();
  ++allocations;
  live_bytes += malloc_usable_size(pointer);
  return pointer;
}

[[gnu::noinline]] void operator delete(void* pointer) noexcept {
  live_bytes -= malloc_usable_size(pointer);
  std::free(pointer);
}

void operator delete(void* pointer, size_t /*bytes*/) noexcept { operator delete(pointer); }

namespace forebay::test {
namespace {

class SimHeap : public SimFixture {
 protected:
  void Repeat(int times, const std::function<void()>& step) {
    for (int i = 0; i < times; ++i) {
      sim->Advance(1);
      step();
    }
  }

  // A leak of one pointer a step would be more than twice the allowance.
  void ExpectBounded(const std::function<void()>& step) {
    Repeat(1000, step);
    const size_t warm = live_bytes;
    Repeat(20'000, step);
    EXPECT_LT(live_bytes, warm + 64 * kKiB);
  }

  Event event = Recorded(nullptr);
};

TEST_F(SimHeap, WarmRecordsAndQueriesAllocateNothing) {
  Stream stream = NewStream();
  Work(Allocated(1), nullptr);
  Do(sim->WaitEvent(stream, Recorded(nullptr)));
  const std::function<void()> step = [&] {
    Do(sim->RecordEvent(event, nullptr));
    Do(sim->RecordEvent(event, stream));
    Complete(event);
  };
  Repeat(1000, step);
  const size_t warm = allocations;
  Repeat(10'000, step);
  EXPECT_GT(warm, 0U);
  EXPECT_EQ(allocations, warm);
}

TEST_F(SimHeap, AChainOfShortLivedStreamsThatTheHostNeverObservesStaysBounded) {
  const Range weights = Allocated(kMiB);
  const Range scratch = Mapped({NewPage()});
  Do(sim->AcquireBuffer(weights, nullptr));
  ExpectBounded([&] {
    Stream stream = NewStream();
    Do(sim->WaitEvent(stream, event));
    Do(sim->UseBuffer(weights.begin, stream));
    Work(scratch, stream);
    Do(sim->RecordEvent(event, stream));
    Do(sim->DestroyStream(stream));
  });
}

TEST_F(SimHeap, MemoryThatComesAndGoesLeavesNothingBehind) {
  ExpectBounded([&] {
    const Handle page = NewPage();
    const Range mapped = Mapped({page});
    const Range plain = Allocated(kMiB);
    Work(mapped, nullptr);
    Work(plain, nullptr);
    Do(sim->RecordDeviceEvent(event));
    Do(sim->Free(plain));
    Do(sim->Unmap(mapped));
    Do(sim->Unreserve(mapped));
    Do(sim->Release(page));
  });
}

}  // namespace
}  // namespace forebay::test
