// A test that runs on each kind of device, with real bytes, through the public API.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "forebay/pools.hpp"
#include "forebay/sim.h"
#include "forebay/work.h"
#include "tests/support/outcome.h"

namespace forebay::test {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

inline constexpr size_t kKiB = size_t{1} << 10;
inline constexpr size_t kMiB = size_t{1} << 20;
inline constexpr int kMixed = -1;

// A new sim device, or the back end's first.
Device OpenDevice(const std::string& backend);
// Waits for the stream. The value of every byte, or kMixed.
int ReadBack(Device device, const void* block, size_t bytes, forebay_stream stream = nullptr);

bool Overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes);
inline bool Overlap(const Buffer& a, const Buffer& b) {
  return Overlap(a.data(), a.size(), b.data(), b.size());
}

class DeviceTest : public ::testing::TestWithParam<const char*> {
 protected:
  using Graph = std::shared_ptr<forebay_graph>;

  void SetUp() override;
  void TearDown() override;

  static bool On(const std::string& backend) { return GetParam() == backend; }
  Device device() const { return Device(device_); }
  Pool DefaultPool() const { return Pool(device()); }
  // On any device, so that it can sleep and export.
  Pool PagedPool(const std::string& name, const std::string& options = "") const {
    return {device(), name, "backing=pages," + options};
  }
  // The sum over the device's pools of device memory.
  forebay_stats Total() const;
  forebay_stats StatsOf(const std::string& pool) const;
  // Allows that much more than is held now.
  void LeaveRoom(size_t bytes);

  forebay_stream Registered();
  forebay_stream Bare();
  void Join(forebay_stream stream, forebay_stream other) const;
  // Keeps later work on the stream from running, until Release.
  void Hold(forebay_stream stream);
  void Release();

  void Fill(const Buffer& buffer, int value, forebay_stream stream = nullptr) const;
  void Copy(const Buffer& to, const Buffer& from, forebay_stream stream) const;
  // Waits for the device first.
  int Read(const Buffer& buffer) const;

  Graph Capture(forebay_stream stream, const std::function<void()>& body,
                forebay_capture_mode mode = FOREBAY_CAPTURE_GLOBAL) const;
  void Launch(const Graph& graph, forebay_stream stream) const;
  // A driver lets go of a graph in its own time. Whether `condition` came true within seconds.
  bool Eventually(const std::function<bool()>& condition) const;

  // Only sim has these.
  forebay_sim_counters Counters() const;
  // The nth driver call from now on fails, once. The result says whether it has.
  const bool& FailCall(int nth);

 private:
  struct Fault {
    int countdown = 0;
    bool struck = false;
  };

  forebay_device* device_ = nullptr;
  std::vector<forebay_stream> streams_;
  std::atomic<bool> held_{false};
  Fault fault_;
};

#define FOREBAY_RUN_ON(suite, ...)                                  \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values(__VA_ARGS__), \
                           [](const auto& each) { return std::string(each.param); })

}  // namespace forebay::test
