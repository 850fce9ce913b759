// Microbenchmarks of Forebay's C interface on a sim device, for tuning one path at a time.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <random>
#include <vector>

#include "forebay/forebay.h"
#include "forebay/sim.h"

namespace forebay::bench {
namespace {

constexpr int64_t kKiB = 1 << 10;
constexpr int64_t kMiB = 1 << 20;

void Check(forebay_status status) {
  if (status == FOREBAY_OK) [[likely]]
    return;
  std::cerr << "error: " << forebay_last_error() << '\n';
  std::_Exit(EXIT_FAILURE);
}

// A fresh device, so that no benchmark inherits another's cache or streams.
class SimPool {
 public:
  explicit SimPool(const char* options = nullptr) {
    const forebay_sim_config config = FOREBAY_SIM_DEFAULTS;
    Check(forebay_sim_create(&config, sizeof config, &device_));
    if (options) Check(forebay_configure(device_, options));
    Check(forebay_default_pool(device_, &pool_));
  }
  SimPool(const SimPool&) = delete;
  SimPool& operator=(const SimPool&) = delete;
  ~SimPool() { Check(forebay_sim_destroy(device_)); }

  forebay_device* device() const { return device_; }
  forebay_pool* pool() const { return pool_; }

  forebay_stream NewStream() const {
    forebay_stream stream = nullptr;
    Check(forebay_stream_create(device_, /*priority=*/0, &stream));
    return stream;
  }

  void* Allocate(size_t bytes, forebay_stream stream) const {
    void* pointer;
    Check(forebay_allocate(pool_, bytes, stream, &pointer));
    return pointer;
  }

 private:
  forebay_device* device_ = nullptr;
  forebay_pool* pool_ = nullptr;
};

void Pair(benchmark::State& state) {
  const SimPool sim;
  forebay_stream stream = sim.NewStream();
  const size_t bytes = state.range(0);
  for ([[maybe_unused]] auto _ : state) Check(forebay_free(sim.Allocate(bytes, stream)));
}
BENCHMARK(Pair)->Arg(4 * kKiB)->Arg(4 * kMiB)->Arg(1024 * kMiB);

void AlignedPair(benchmark::State& state) {
  const SimPool sim;
  for ([[maybe_unused]] auto _ : state) {
    void* pointer;
    Check(forebay_allocate_aligned(sim.pool(), 4 * kKiB, 64 * kKiB, nullptr, &pointer));
    Check(forebay_free(pointer));
  }
}
BENCHMARK(AlignedPair);

void BarePair(benchmark::State& state) {
  const SimPool sim;
  forebay_stream stream = sim.NewStream();
  Check(forebay_stream_unregister(sim.device(), stream));
  for ([[maybe_unused]] auto _ : state) {
    Check(forebay_free_on(sim.Allocate(4 * kKiB, stream), stream));
    Check(forebay_sim_advance(sim.device(), 1));
  }
}
BENCHMARK(BarePair);

// Each block waits for a second stream, so reuse goes through events.
void SharedPair(benchmark::State& state) {
  const SimPool sim;
  forebay_stream owner = sim.NewStream();
  forebay_stream user = sim.NewStream();
  for ([[maybe_unused]] auto _ : state) {
    void* pointer = sim.Allocate(4 * kMiB, owner);
    Check(forebay_record_stream(pointer, user));
    Check(forebay_free(pointer));
    Check(forebay_sim_advance(sim.device(), 3));
  }
}
BENCHMARK(SharedPair);

// Sizes that seldom repeat, freed out of order: all splitting and merging.
void MixedSizes(benchmark::State& state, const char* options) {
  constexpr size_t kLiveBlocks = 1024;
  struct Step {
    size_t victim;
    size_t bytes;
  };
  std::mt19937_64 random;
  std::vector<Step> steps(16 * kLiveBlocks);
  std::ranges::generate(steps, [&] {
    const size_t octave = size_t{256} << random() % 18;
    return Step{random() % kLiveBlocks, octave + random() % octave};
  });

  const SimPool sim(options);
  std::vector<void*> live(kLiveBlocks);
  while (state.KeepRunningBatch(std::ssize(steps))) {
    for (const auto [victim, bytes] : steps) {
      Check(forebay_free(live[victim]));
      live[victim] = sim.Allocate(bytes, nullptr);
    }
  }
}
BENCHMARK_CAPTURE(MixedSizes, pages, "backing=pages");
BENCHMARK_CAPTURE(MixedSizes, chunks, "backing=chunks");
BENCHMARK_CAPTURE(MixedSizes, buddy, "fit=buddy");

void GetStats(benchmark::State& state) {
  const SimPool sim;
  sim.Allocate(4 * kKiB, nullptr);
  forebay_stats stats;
  for ([[maybe_unused]] auto _ : state) Check(forebay_get_stats(sim.pool(), &stats, sizeof stats));
}
BENCHMARK(GetStats);

}  // namespace
}  // namespace forebay::bench

BENCHMARK_MAIN();
