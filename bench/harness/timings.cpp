// The timings that need one thread.
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "bench/harness/measurements.h"
#include "bench/harness/player.h"
#include "bench/harness/stopwatch.h"

namespace forebay::bench {
namespace {

void* MustAllocate(Subject& subject, size_t bytes, StreamHandle stream) {
  void* pointer = subject.Allocate(bytes, stream);
  if (!pointer) Fail("out of memory");
  return pointer;
}

// Live blocks of mixed small sizes on one stream.
class Population {
 public:
  Population(Subject& subject, size_t live_blocks)
      : subject_(subject), stream_(subject.CreateStream()), blocks_(live_blocks) {
    if (live_blocks < kBatch) Fail("a population needs at least 1024 blocks");
    for (Block& block : blocks_) {
      block.bytes = DrawSize();
      block.pointer = MustAllocate(subject_, block.bytes, stream_);
    }
    // Fresh blocks lie in order and have no holes between them, which would flatter the allocator.
    double spent = 0;
    for (size_t done = 0; done < live_blocks && spent < kLongestChurnNs; done += kBatch) {
      spent += ReplaceBatch();
    }
  }

  Figures Measure() {
    return {{"replace_ns", MeanNsPerPair(&Population::ReplaceBatch)},
            {"on_top_ns", MeanNsPerPair(&Population::OnTopBatch)}};
  }

 private:
  static constexpr size_t kBatch = 1024;
  static constexpr double kLongestChurnNs = 0.5e9;

  struct Block {
    void* pointer;
    size_t bytes;
  };

  size_t DrawSize() { return 256 * (1 + random_() % 16); }

  void StartBatch() {
    subject_.Synchronize();
    for (size_t& bytes : sizes_) bytes = DrawSize();
  }

  // Frees random blocks, allocating another after each. The victims are first swapped to the front
  // of the array, off the clock, so that every cache miss that is timed is the allocator's.
  double ReplaceBatch() {
    StartBatch();
    for (size_t i = 0; i < kBatch; ++i) {
      std::swap(blocks_[i], blocks_[i + random_() % (blocks_.size() - i)]);
    }
    return CpuNs([&] {
      for (size_t i = 0; i < kBatch; ++i) {
        subject_.Free(blocks_[i].pointer, blocks_[i].bytes, stream_);
        blocks_[i] = {MustAllocate(subject_, sizes_[i], stream_), sizes_[i]};
      }
    });
  }

  double OnTopBatch() {
    StartBatch();
    return CpuNs([&] {
      for (size_t bytes : sizes_) {
        subject_.Free(MustAllocate(subject_, bytes, stream_), bytes, stream_);
      }
    });
  }

  // Batches differ, so the fastest would only be the luckiest.
  double MeanNsPerPair(double (Population::*batch)()) {
    double spent = 0;
    double pairs = 0;
    for (; spent < kRoundNs; pairs += kBatch) spent += (this->*batch)();
    return spent / pairs;
  }

  Subject& subject_;
  StreamHandle stream_;
  std::vector<Block> blocks_;
  std::vector<size_t> sizes_ = std::vector<size_t>(kBatch);
  std::mt19937_64 random_;  // the default seed, for every allocator
};

}  // namespace

void RunPairs(Subject& subject, StreamHandle stream, size_t bytes, size_t pairs) {
  for (; pairs > 0; --pairs) subject.Free(MustAllocate(subject, bytes, stream), bytes, stream);
}

Round TimeTrace(Subject& subject, const Trace& trace) {
  auto player = std::make_shared<Player>(subject, trace);
  player->PlayPass();
  return [player, pairs = static_cast<double>(trace.allocations)]() -> Figures {
    return {{"ns_per_pair", FastestCpuNs([&] { player->PlayPass(); }) / pairs}};
  };
}

Round TimeHotLoops(Subject& subject) {
  auto ns_per_pair = [&subject, stream = subject.CreateStream()](size_t bytes) {
    constexpr size_t kPairs = 10'000;
    const double fastest = FastestCpuNs([&] {
      RunPairs(subject, stream, bytes, kPairs);
      subject.Synchronize();  // the clock stands still here, so events would pile up
    });
    return fastest / kPairs;
  };
  return [ns_per_pair]() -> Figures {
    return {{"4KiB_ns", ns_per_pair(4 << 10)}, {"4MiB_ns", ns_per_pair(4 << 20)}};
  };
}

Round TimePopulation(Subject& subject, size_t live_blocks) {
  return [population = std::make_shared<Population>(subject, live_blocks)] {
    return population->Measure();
  };
}

}  // namespace forebay::bench
