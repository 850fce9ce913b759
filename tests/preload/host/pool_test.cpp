// The gate and the pool behind it, without the replacement of malloc.
#include "preload/host/pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <thread>
#include <vector>

#include "forebay/pools.h"
#include "preload/host/gate.h"
#include "preload/host/ledger.h"

namespace forebay::preload::host {
namespace {

const PoolCalls& Calls() { return *forebay_host_pool_calls(); }
std::optional<void*> TakeOne() { return Calls().take(kLargeBytes, 16); }

forebay_device* HostDevice() {
  forebay_device* host = nullptr;
  EXPECT_EQ(forebay_find_device("host", &host), FOREBAY_OK);
  return host;
}

forebay_pool* HostPool() {
  forebay_pool* found = nullptr;
  EXPECT_EQ(forebay_default_pool(HostDevice(), &found), FOREBAY_OK);
  return found;
}

uint64_t LiveBlocks() {
  forebay_stats stats{};
  EXPECT_EQ(forebay_get_stats(HostPool(), &stats, sizeof stats), FOREBAY_OK);
  return stats.live_blocks;
}

TEST(HostGate, AThreadThatIsVisitingIsTurnedAwayAndItsFreesWait) {
  void* const block = TakeOne().value();
  {
    const Pass pass;
    ASSERT_TRUE(pass.admitted());
    EXPECT_EQ(TakeOne(), std::nullopt);
    Calls().give_back(block);
    EXPECT_EQ(LiveBlocks(), 1);
  }
  Calls().trim();
  EXPECT_EQ(LiveBlocks(), 0);
}

TEST(HostGate, AThreadInAScopeIsTurnedAway) {
  ASSERT_EQ(forebay_pool_push(HostPool()), FOREBAY_OK);
  EXPECT_EQ(TakeOne(), std::nullopt);
  ASSERT_EQ(forebay_pool_pop(HostPool()), FOREBAY_OK);
  Calls().give_back(TakeOne().value());
}

TEST(HostGate, MoreThanTheMachineHasIsPassedOnUnlessThereIsALimit) {
  constexpr size_t kTooMuch = size_t{1} << 46;
  uint64_t limit = 0;
  ASSERT_EQ(forebay_get_limit(HostDevice(), &limit), FOREBAY_OK);
  EXPECT_EQ(limit, UINT64_MAX);
  errno = EDOM;
  EXPECT_EQ(Calls().take(kTooMuch, 16), std::nullopt);
  EXPECT_EQ(errno, EDOM);

  ASSERT_EQ(forebay_set_limit(HostDevice(), kTooMuch / 2), FOREBAY_OK);
  EXPECT_EQ(Calls().take(kTooMuch, 16), std::optional<void*>(nullptr));
  ASSERT_EQ(forebay_set_limit(HostDevice(), UINT64_MAX), FOREBAY_OK);
}

TEST(HostGate, ForksAmongBusyThreadsLoseNoBlock) {
  void* const inherited = TakeOne().value();
  std::atomic<bool> done = false;
  const auto churn = [&] {
    while (!done) {
      const std::optional<void*> block = TakeOne();
      if (!block) continue;
      ASSERT_TRUE(Ledger::Add(*block, kLargeBytes));
      ASSERT_EQ(Ledger::SizeOf(*block), kLargeBytes);
      Ledger::Remove(*block);
      Calls().give_back(*block);
    }
  };
  std::vector<std::thread> threads(2);
  for (std::thread& thread : threads) thread = std::thread(churn);
  for (int round = 0; round < 20; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      Calls().give_back(inherited);
      _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  done = true;
  for (std::thread& thread : threads) thread.join();
  Calls().give_back(inherited);
  EXPECT_EQ(LiveBlocks(), 0);
}

}  // namespace
}  // namespace forebay::preload::host
