// How long a warm pair can take while another thread grows, trims or puts a pool to sleep.
//
// It runs on sim, whose memory calls and waits are made to take time here. The first row has no
// other thread at work, and shows what the machine's own noise comes to. It needs two idle cores.
// Beside a sleep, the pairs include requests that are refused with FOREBAY_ASLEEP.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <string_view>
#include <thread>
#include <vector>

#include "forebay/forebay.hpp"
#include "forebay/pools.h"
#include "forebay/sim.h"

namespace {

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;
using forebay::Check;

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kLarge = 4096 * kMiB;
constexpr int kRounds = 9;

// Roughly a real driver's, with 20 ms of work queued on the device.
forebay_status TakeTime(void* /*context*/, const char* name) {
  const std::string_view call = name;
  if (call.starts_with("Synchronize")) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  } else if (call == "Create" || call == "SetAccess" || call == "Unmap" || call == "Release") {
    std::this_thread::sleep_for(std::chrono::microseconds(70));
  }
  return FOREBAY_OK;
}

void* Allocate(forebay_pool* pool, size_t bytes, forebay_stream stream) {
  void* block = nullptr;
  Check(forebay_allocate(pool, bytes, stream, &block));
  return block;
}

// A device on which the warm stream has a hole between two live blocks, which no trim can take.
struct Scene {
  explicit Scene(size_t bytes) {
    const forebay_sim_config config = FOREBAY_SIM_DEFAULTS;
    Check(forebay_sim_create(&config, sizeof config, &device));
    Check(forebay_default_pool(device, &pool));
    Check(forebay_stream_create(device, 0, &warm));
    Allocate(pool, bytes, warm);
    void* hole = Allocate(pool, bytes, warm);
    Allocate(pool, bytes, warm);
    Check(forebay_free(hole));
  }
  Scene(const Scene&) = delete;
  Scene& operator=(const Scene&) = delete;
  ~Scene() { forebay_sim_destroy(device); }

  void FreeBehindWork() const {
    void* block = Allocate(pool, kLarge, nullptr);
    Check(forebay_sim_launch(device, nullptr));
    Check(forebay_free(block));
  }

  forebay_device* device = nullptr;
  forebay_pool* pool = nullptr;
  forebay_stream warm = nullptr;
};

struct Neighbour {
  const char* name;
  bool needs_free_memory;
  void (*work)(const Scene&);
};

constexpr std::array kNeighbours = {
    Neighbour{"nothing", false,
              [](const Scene&) { std::this_thread::sleep_for(std::chrono::milliseconds(80)); }},
    Neighbour{"growth", false, [](const Scene& scene) { Allocate(scene.pool, kLarge, nullptr); }},
    Neighbour{"trim", true, [](const Scene& scene) { Check(forebay_trim(scene.pool, 0)); }},
    Neighbour{"sleep", true, [](const Scene& scene) {
                Check(forebay_pool_sleep(scene.pool, FOREBAY_DISCARD_CONTENTS));
              }}};

// Appends the time of each pair. A pool that is falling asleep refuses, which is timed likewise.
void TimeRound(const Neighbour& neighbour, size_t bytes, std::vector<double>& times) {
  const Scene scene(bytes);
  if (neighbour.needs_free_memory) scene.FreeBehindWork();
  Check(forebay_sim_set_interceptor(scene.device, TakeTime, nullptr));
  std::atomic<bool> is_over{false};
  std::thread other([&] {
    neighbour.work(scene);
    is_over = true;
  });
  while (!is_over) {
    const Clock::time_point start = Clock::now();
    void* block = nullptr;
    const forebay_status status = forebay_allocate(scene.pool, bytes, scene.warm, &block);
    if (status != FOREBAY_ASLEEP) Check(status);
    Check(forebay_free(block));
    const Clock::time_point end = Clock::now();
    times.push_back(Microseconds(end - start).count());
    while (Clock::now() < end + std::chrono::microseconds(2)) {  // a program has other work too
    }
  }
  other.join();
  Check(forebay_sim_set_interceptor(scene.device, nullptr, nullptr));
}

void Compare(size_t bytes) {
  std::array<std::vector<double>, kNeighbours.size()> times;
  for (int round = 0; round < kRounds; ++round) {
    for (size_t each = 0; each < times.size(); ++each) {
      TimeRound(kNeighbours[each], bytes, times[each]);
    }
  }
  for (size_t each = 0; each < times.size(); ++each) {
    std::vector<double>& sorted = times[each];
    std::ranges::sort(sorted);
    std::printf("%8zu  %-8s %9zu %10.2f %10.2f %10.1f\n", bytes, kNeighbours[each].name,
                sorted.size(), sorted.at(sorted.size() / 2), sorted.at(sorted.size() * 999 / 1000),
                sorted.back());
  }
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): the message of an uncaught one serves
int main() {
  std::printf("%8s  %-8s %9s %10s %10s %10s\n", "bytes", "beside", "pairs", "median us", "99.9% us",
              "worst us");
  for (const size_t bytes : {size_t{4} << 10, size_t{64} << 10}) Compare(bytes);
}
