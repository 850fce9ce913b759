#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "forebay/forebay.hpp"
#include "forebay/sim.h"

namespace forebay {

inline constexpr size_t kMiB = size_t{1} << 20;

inline bool IsAligned(const void* pointer, size_t alignment) {
  return reinterpret_cast<uintptr_t>(pointer) % alignment == 0;
}

// A simulated GPU with real bytes, whose work completes only when it is waited for.
class AdapterTest : public ::testing::Test {
 protected:
  static constexpr size_t kCapacity = 256 * kMiB;

  void TearDown() override {
    EXPECT_EQ(counters().violations, 0);
    for (const auto kind : {FOREBAY_DEVICE_MEMORY, FOREBAY_PINNED_MEMORY, FOREBAY_MANAGED_MEMORY}) {
      EXPECT_EQ(Pool(gpu, kind).stats().live_blocks, 0) << "of kind " << kind;
    }
    Check(forebay_sim_destroy(gpu.get()));
  }

  forebay_sim_counters counters() const {
    forebay_sim_counters counters;
    Check(forebay_sim_get_counters(gpu.get(), &counters, sizeof counters));
    return counters;
  }

  // Queues work on the block, and tells the checker that the block is about to be freed.
  void Use(void* block, size_t bytes, forebay_stream stream) const {
    Check(forebay_sim_acquire(gpu.get(), block, bytes, stream));
    Check(forebay_sim_launch(gpu.get(), stream));
    Check(forebay_sim_release(gpu.get(), block));
  }

  const Device gpu = NewGpu();
  const Device host{"host"};

 private:
  static Device NewGpu() {
    forebay_sim_config config = FOREBAY_SIM_DEFAULTS;
    config.capacity_bytes = kCapacity;
    config.real_bytes = 1;
    forebay_device* created = nullptr;
    Check(forebay_sim_create(&config, sizeof config, &created));
    return Device(created);
  }
};

}  // namespace forebay
