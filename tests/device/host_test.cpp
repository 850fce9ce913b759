// What the host device adds to the conformance suite: real races, huge pages, fork and exit.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <future>
#include <thread>

#include "device/host/host_backend.h"
#include "tests/support/status.h"

namespace forebay::test {
namespace {

#ifdef __SANITIZE_THREAD__
constexpr bool kThreadsCanStartAfterFork = false;
#else
constexpr bool kThreadsCanStartAfterFork = true;
#endif

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
constexpr bool kMlockIsReal = false;
#else
constexpr bool kMlockIsReal = true;
#endif

void DoNothing(void* /*context*/) {}

class Host : public testing::Test {
 protected:
  // Blocks the stream until the gate opens, at the latest when the test ends.
  void Hold(Stream stream) {
    opened = gate.get_future();
    const auto block = [](void* future) { static_cast<std::future<void>*>(future)->wait(); };
    ASSERT_OK(device.EnqueueCallback(stream, block, &opened));
  }

  // One owner's write is still queued when the next owner writes 2. Returns what the latter reads.
  int Reuse(bool behind_a_wait) {
    Hold(first);
    EXPECT_OK(copies.Fill(memory, 1, 1, first));
    EXPECT_OK(device.RecordEvent(event, first));
    if (behind_a_wait) {
      EXPECT_OK(device.WaitEvent(second, event));
    }
    EXPECT_OK(copies.Fill(memory, 2, 1, second));
    if (!behind_a_wait) {
      EXPECT_OK(device.SynchronizeStream(second));
    }
    gate.set_value();
    EXPECT_OK(device.Synchronize());
    return byte();
  }

  // Returns once it and the streams' threads are running: a sanitizer's own locks, which a thread
  // takes as it starts, do not survive a fork.
  std::thread StartBeforeFork(const std::function<void()>& body) {
    EXPECT_OK(device.EnqueueCallback(first, DoNothing, nullptr));
    EXPECT_OK(device.EnqueueCallback(second, DoNothing, nullptr));
    EXPECT_OK(device.Synchronize());
    std::thread thread([this, body] {
      started = true;
      body();
    });
    while (!started) std::this_thread::yield();
    return thread;
  }

  // Whether the child returned true in time.
  static bool InChild(const std::function<bool()>& body) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(body() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
  }

  int byte() const { return *static_cast<const uint8_t*>(ToPointer(memory)); }

  std::atomic<bool> started = false;
  std::future<void> opened;
  std::unique_ptr<Backend> backend = MakeHostBackend();
  Device& device = *Must(backend->Open(0));
  Copies& copies = *Must(device.copies());
  Address memory = Must(device.Allocate(1));
  Stream first = Must(device.CreateStream(0));
  Stream second = Must(device.CreateStream(0));
  Event event = Must(device.CreateEvent());
  std::promise<void> gate;  // last, so that it opens before the back end waits for its streams
};

TEST_F(Host, AReuseWithoutAWaitIsOverwrittenByTheEarlierOwner) { EXPECT_EQ(Reuse(false), 1); }

TEST_F(Host, AReuseBehindAWaitKeepsItsBytes) { EXPECT_EQ(Reuse(true), 2); }

TEST_F(Host, TheDefaultStreamIsTheCallerAndEveryOtherIsAThreadOfItsOwn) {
  const auto thread_of = [&](Stream stream) {
    std::thread::id id;
    const auto note = [](void* out) {
      *static_cast<std::thread::id*>(out) = std::this_thread::get_id();
    };
    EXPECT_OK(device.EnqueueCallback(stream, note, &id));
    EXPECT_OK(device.SynchronizeStream(stream));
    return id;
  };
  EXPECT_EQ(thread_of(nullptr), std::this_thread::get_id());
  EXPECT_NE(thread_of(first), std::this_thread::get_id());
  EXPECT_NE(thread_of(first), thread_of(second));
}

TEST_F(Host, ALargeAllocationIsAlignedAndAsksForHugePages) {
  const Address large = Must(device.Allocate(2 * kMiB + 1));
  EXPECT_EQ(large % (2 * kMiB), 0U);
  if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0) {
    GTEST_SKIP() << "this kernel has no transparent huge pages";
  }
  std::ifstream mappings("/proc/self/smaps");
  std::string line;
  while (std::getline(mappings, line) && !line.starts_with(absl::StrFormat("%x-", large))) continue;
  while (std::getline(mappings, line) && !line.starts_with("VmFlags:")) continue;
  EXPECT_THAT(line, testing::HasSubstr(" hg"));
}

TEST_F(Host, AllocationsCannotAddUpToMoreThanTheMachineHas) {
  const size_t eighth = Must(device.Memory()).total / 8;
  absl::Status status;
  for (int i = 0; i < 8 && status.ok(); ++i) status = device.Allocate(eighth).status();
  EXPECT_EQ(CodeOf(status), FOREBAY_OUT_OF_MEMORY);
}

TEST_F(Host, AnUnknownHandleOrRangeIsAnError) {
  Event gone = Must(device.CreateEvent());
  ASSERT_OK(device.DestroyEvent(gone));
  ASSERT_OK(device.DestroyStream(second));
  for (const absl::Status& status :
       {device.DestroyStream(second), device.DestroyStream(nullptr),
        device.InspectStream(ToPointer(2)).status(), device.QueryStream(second).status(),
        device.SynchronizeStream(second), device.WaitEvent(second, event),
        device.RecordEvent(event, second), copies.Fill(memory, 0, 1, second),
        device.DestroyEvent(gone), device.QueryEvent(gone).status(), device.SynchronizeEvent(gone),
        device.WaitEvent(first, gone), device.RecordEvent(gone, first),
        device.Free({memory, memory + 2}), copies.Fill(memory, 0, 2, first),
        device.Allocate(0).status()}) {
    EXPECT_THAT(status, FailsWith(FOREBAY_DEVICE_ERROR, "host:0"));
  }
}

TEST_F(Host, PlainChunksAreItsDefaultAndAreNotShared) {
  EXPECT_TRUE(device.traits().pages_on_request);
  EXPECT_THAT(Must(device.sharing())->ExportAllocation(At(memory, 1)),
              FailsWith(FOREBAY_UNIMPLEMENTED, "backing=pages"));
}

TEST_F(Host, PinnedMemoryIsLockedInWholePagesUpToTheLimit) {
  if (!kMlockIsReal) GTEST_SKIP() << "a sanitizer ignores mlock";
  MemorySource& pinned = *Must(device.pinned_memory());
  EXPECT_TRUE(InChild([&] {
    constexpr uid_t kNobody = 65534;  // the limit does not bind root
    const auto page = static_cast<size_t>(getpagesize());
    const rlimit limit = {2 * page, 2 * page};
    if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0) return false;
    if (getuid() == 0) std::ignore = setuid(kNobody);
    const Range all = At(Must(pinned.Allocate(page + 1)), page + 1);
    return testing::Matches(FailsWith(FOREBAY_OUT_OF_MEMORY, "RLIMIT_MEMLOCK"))(
               pinned.Allocate(1)) &&
           Must(device.managed_memory())->Allocate(kMiB).ok() && !device.Free(all).ok() &&
           pinned.Free(all).ok() && pinned.Allocate(1).ok();
  }));
}

TEST_F(Host, AForkedChildsHandlesAndFreesLeaveItsParentsPagesAlone) {
  constexpr size_t kBytes = 2 * kMiB;
  VirtualMemory& pages = *Must(device.virtual_memory());
  const auto map_new = [&] {
    const Range range = At(Must(pages.Reserve(kBytes)), kBytes);
    const auto handle = Must(pages.Create(kBytes));
    EXPECT_TRUE(pages.Map(range, handle).ok() && pages.SetAccess(range).ok() &&
                pages.Release(handle).ok());
    return range.begin;
  };
  memory = map_new();
  EXPECT_OK(copies.Fill(memory, 7, 1, nullptr));
  EXPECT_TRUE(InChild([&] {
    return pages.Unmap(At(memory, kBytes)).ok() && copies.Fill(map_new(), 9, 1, nullptr).ok();
  }));
  EXPECT_EQ(byte(), 7);
  memory = map_new();
  EXPECT_EQ(byte(), 0);
}

TEST_F(Host, InAForkedChildInheritedWorkIsCompleteAndMemoryIsPrivate) {
  EXPECT_TRUE(device.traits().survives_fork);
  std::promise<void> held;
  std::thread waiter = StartBeforeFork([&, is_held = held.get_future().share()] {
    is_held.wait();
    EXPECT_OK(device.Synchronize());
  });
  Hold(first);
  held.set_value();
  EXPECT_OK(device.RecordEvent(event, first));
  EXPECT_OK(device.WaitEvent(second, event));
  EXPECT_TRUE(InChild([&] {
    return Must(device.QueryEvent(event)) && Must(device.QueryStream(second)) &&
           device.Synchronize().ok() && copies.Fill(memory, 7, 1, nullptr).ok() && byte() == 7 &&
           device.DestroyStream(first).ok() && device.Free({memory, memory + 1}).ok();
  }));
  EXPECT_FALSE(Must(device.QueryEvent(event)));
  EXPECT_EQ(byte(), 0);
  gate.set_value();
  waiter.join();
}

TEST_F(Host, AForkedChildRunsStreamsEvenIfAnotherThreadWasInsideTheDevice) {
  if (!kThreadsCanStartAfterFork) GTEST_SKIP() << "ThreadSanitizer forbids threads after a fork";
  std::atomic<bool> stop = false;
  std::thread busy = StartBeforeFork([&] {
    while (!stop) {
      const Address own = Must(device.Allocate(1));
      EXPECT_TRUE(device.EnqueueCallback(first, DoNothing, nullptr).ok() &&
                  device.SynchronizeStream(first).ok() && device.Free({own, own + 1}).ok());
    }
  });
  for (int i = 0; i < 50 && !HasFailure(); ++i) {
    EXPECT_TRUE(InChild([&] {
      const bool worked = device.Allocate(1).ok() && copies.Fill(memory, 7, 1, first).ok() &&
                          device.SynchronizeStream(first).ok() && byte() == 7;
      backend = nullptr;
      return worked;
    }));
  }
  stop = true;
  busy.join();
}

TEST_F(Host, TheProcessExitsWhileStreamsAreIdleOrBusy) {
  const auto exit_with_streams = [&] {
    EXPECT_OK(copies.Fill(memory, 1, 1, second));
    Hold(first);
    std::exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_with_streams(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace forebay::test
