// Real threads and real bytes on the host device; fork; exit.
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <latch>
#include <thread>

#include "tests/allocator/rig.h"

namespace forebay::test {
namespace {

struct Host {
  Host() {
    Check(forebay_find_device("host", &device));
    Check(forebay_default_pool(device, &pool));
  }

  char* Allocate(size_t bytes, Stream stream = nullptr) const {
    void* block = nullptr;
    Check(forebay_allocate(pool, bytes, stream, &block));
    return static_cast<char*>(block);
  }

  Stream NewStream() const {
    Stream stream = nullptr;
    Check(forebay_stream_create(device, 0, &stream));
    return stream;
  }

  template <class Work>
  void Enqueue(Stream stream, Work& work) const {
    const auto run = [](void* context) { (*static_cast<Work*>(context))(); };
    Check(forebay_stream_enqueue(device, stream, run, &work));
  }

  forebay_device* device = nullptr;
  forebay_pool* pool = nullptr;
};

// Returns the child's exit status.
template <class Child>
int Fork(Child child) {
  const pid_t pid = fork();
  if (pid == 0) _exit(child() ? 0 : 1);
  int status = -1;
  waitpid(pid, &status, 0);
  return status;
}

// What a held-up reader sees of a block that is freed, and of the same size allocated and written.
char ReadLate(size_t bytes, bool record_stream) {
  const Host host;
  Stream reader = host.NewStream();
  char* block = host.Allocate(bytes);
  *block = 'a';
  std::latch go(1);
  char seen = 0;
  auto read = [&] {
    go.wait();
    seen = *block;
  };
  host.Enqueue(reader, read);
  if (record_stream) Check(forebay_record_stream(block, reader));
  Check(forebay_free(block));
  char* next = host.Allocate(bytes);
  *next = 'b';
  go.count_down();
  Check(forebay_stream_synchronize(host.device, reader));
  Check(forebay_stream_destroy(host.device, reader));
  Check(forebay_free(next));
  Check(forebay_trim(host.pool, 0));
  return seen;
}

TEST(HostPool, RecordStreamKeepsRealBytesThatWouldOtherwiseBeOverwritten) {
  for (const size_t bytes : {kKiB, 4 * kMiB}) {
    EXPECT_EQ(ReadLate(bytes, /*record_stream=*/false), 'b');
    EXPECT_EQ(ReadLate(bytes, /*record_stream=*/true), 'a');
  }
}

TEST(HostPool, BlocksMayBeFreedByAnotherThread) {
  const Host host;
  std::array<std::atomic<char*>, 64> mailboxes{};
  const auto trade = [&](size_t stride) {
    for (size_t round = 0; round < 20'000; ++round) {
      const size_t bytes = 16 + (round * stride % 40'000);
      char* block = host.Allocate(bytes);
      std::memcpy(block, static_cast<const void*>(&block), sizeof block);
      char* received = mailboxes[round * stride % mailboxes.size()].exchange(block);
      if (received == nullptr) continue;
      ASSERT_EQ(std::memcmp(received, static_cast<const void*>(&received), sizeof received), 0);
      Check(forebay_free(received));
    }
  };
  {
    const std::jthread first(trade, 37);
    const std::jthread second(trade, 101);
  }
  for (const auto& mailbox : mailboxes) Check(forebay_free(mailbox));
  EXPECT_EQ(StatsOf(host.pool).live_bytes, 0);
  Check(forebay_validate(host.pool));
}

TEST(Fork, TheChildGoesOnUsingAHostPoolThatAnotherThreadWasBusyWith) {
  const Host host;
  char* inherited = host.Allocate(kMiB);
  *inherited = 'x';
  const auto churn = [&] {
    for (const size_t bytes : {kKiB, kMiB}) Check(forebay_free(host.Allocate(bytes)));
  };
  churn();
  std::latch started(1);
  const std::jthread busy([&](const std::stop_token& stop) {
    started.count_down();
    while (!stop.stop_requested()) churn();
  });
  started.wait();
  for (int round = 0; round < 20; ++round) {
    EXPECT_EQ(Fork([&] {
                churn();
                return *inherited == 'x' && forebay_free(inherited) == FOREBAY_OK &&
                       forebay_validate(host.pool) == FOREBAY_OK;
              }),
              0);
  }
  Check(forebay_free(inherited));
}

TEST(Fork, TheChildFreesDeviceBlocksWithNoDriverCallWhileAnotherThreadHoldsTheLock) {
  Rig rig;
  Stream other = rig.NewStream();
  const std::array blocks = {rig.Allocate(kKiB), rig.Allocate(kKiB), rig.Allocate(kMiB)};
  rig.Use(blocks[1], other);
  std::latch in_driver(1);
  std::latch forked(1);
  bool held = false;
  const pid_t parent = getpid();
  rig.sim().SetInterceptor([&](std::string_view /*call*/) {
    if (getpid() != parent) _exit(2);
    if (!std::exchange(held, true)) {
      in_driver.count_down();
      forked.wait();
    }
    return absl::OkStatus();
  });
  std::thread holder([&] { rig.Allocate(kGiB); });
  in_driver.wait();
  EXPECT_EQ(Fork([&] {
              void* refused = nullptr;
              return std::ranges::all_of(blocks, [](void* b) { return forebay_free(b) == 0; }) &&
                     forebay_allocate(rig.pool(), kKiB, nullptr, &refused) == FOREBAY_UNAVAILABLE &&
                     forebay_trim(rig.pool(), 0) == FOREBAY_UNAVAILABLE;
            }),
            0);
  forked.count_down();
  holder.join();
  rig.sim().SetInterceptor(nullptr);
}

TEST(Shutdown, FreesSucceedAfterTheDriverHasGone) {
  Rig rig;
  Stream bare = rig.NewBareStream();
  const std::array blocks = {rig.Allocate(kKiB, bare), rig.Allocate(kMiB, bare),
                             rig.Allocate(kMiB)};
  rig.Use(blocks[2], rig.NewStream());
  for (void* block : blocks) Check(forebay_sim_release(rig.device(), block));
  rig.sim().SetInterceptor([](auto) { return MakeError(FOREBAY_UNAVAILABLE, "shut down"); });
  for (void* block : blocks) EXPECT_EQ(forebay_free_on(block, bare), FOREBAY_OK);
  rig.sim().SetInterceptor(nullptr);
}

}  // namespace
}  // namespace forebay::test
