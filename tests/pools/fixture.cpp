#include "tests/pools/fixture.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

namespace forebay::test {
namespace {

using PoolVisitor =
    std::function<void(const std::string&, forebay_memory_kind, const forebay_stats&)>;

void VisitPools(Device device, PoolVisitor visitor) {
  const auto visit = [](void* context, const char* name, forebay_memory_kind kind,
                        const forebay_stats* stats) {
    (*static_cast<PoolVisitor*>(context))(name, kind, *stats);
  };
  Check(forebay_visit_pools(device.get(), visit, &visitor));
}

}  // namespace

Device OpenDevice(const std::string& backend) {
  if (backend != "sim") return Device(backend + ":0");
  forebay_sim_config config = FOREBAY_SIM_DEFAULTS;
  config.capacity_bytes = 2048 * kMiB;
  config.real_bytes = 1;
  forebay_device* created = nullptr;
  Check(forebay_sim_create(&config, sizeof config, &created));
  return Device(created);
}

int ReadBack(Device device, const void* block, size_t bytes, forebay_stream stream) {
  std::string copy(bytes, '?');
  Check(forebay_copy(nullptr, copy.data(), device.get(), block, bytes, stream));
  Check(forebay_stream_synchronize(device.get(), stream));
  const bool uniform = copy.compare(0, bytes - 1, copy, 1) == 0;
  return uniform ? static_cast<unsigned char>(copy.front()) : kMixed;
}

bool Overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const auto first = reinterpret_cast<uintptr_t>(a);
  const auto second = reinterpret_cast<uintptr_t>(b);
  return first < second + b_bytes && second < first + a_bytes;
}

void DeviceTest::SetUp() {
  if (On("cuda") && std::getenv("FOREBAY_EXPECT_CUDA") == nullptr &&
      forebay_find_device("cuda:0", &device_) != FOREBAY_OK) {
    GTEST_SKIP() << forebay_last_error();
  }
  device_ = OpenDevice(GetParam()).get();
}

// Other devices serve the next test too, so each test must leave nothing behind.
void DeviceTest::TearDown() {
  if (device_ == nullptr) return;
  if (On("sim")) Check(forebay_sim_set_interceptor(device_, nullptr, nullptr));
  Release();
  device().synchronize();
  for (forebay_stream stream : streams_) Check(forebay_stream_destroy(device_, stream));
  Check(forebay_set_limit(device_, UINT64_MAX));
  EXPECT_EQ(Outcome(forebay_validate(DefaultPool().get())), "FOREBAY_OK: ");
  EXPECT_TRUE(Eventually([&] {
    DefaultPool().trim();
    return Total().reserved_bytes == 0;
  })) << Total().reserved_bytes
      << " bytes are still held";
  if (!On("sim")) return;
  const auto report = [](void*, const char* violation) { ADD_FAILURE() << violation; };
  Check(forebay_sim_visit_violations(device_, report, nullptr));
  EXPECT_EQ(Counters().held_bytes, 0U);
  Check(forebay_sim_destroy(device_));
}

forebay_stats DeviceTest::Total() const {
  forebay_stats total{};
  VisitPools(device(),
             [&](const std::string&, forebay_memory_kind kind, const forebay_stats& stats) {
               if (kind != FOREBAY_DEVICE_MEMORY) return;
               total.reserved_bytes += stats.reserved_bytes;
               total.live_blocks += stats.live_blocks;
             });
  return total;
}

forebay_stats DeviceTest::StatsOf(const std::string& pool) const {
  std::map<std::string, forebay_stats> all;
  VisitPools(device(), [&](const std::string& name, forebay_memory_kind,
                           const forebay_stats& stats) { all[name] = stats; });
  return all.at(pool);
}

void DeviceTest::LeaveRoom(size_t bytes) {
  Check(forebay_set_limit(device_, Total().reserved_bytes + bytes));
}

forebay_stream DeviceTest::Registered() {
  Check(forebay_stream_create(device_, 0, &streams_.emplace_back()));
  return streams_.back();
}

forebay_stream DeviceTest::Bare() {
  forebay_stream stream = Registered();
  Check(forebay_stream_unregister(device_, stream));
  return stream;
}

void DeviceTest::Join(forebay_stream stream, forebay_stream other) const {
  Check(forebay_stream_wait(device_, stream, other));
}

// On sim, work waits anyway until the clock moves or the host waits for it.
void DeviceTest::Hold(forebay_stream stream) {
  if (On("sim")) return;
  held_ = true;
  const auto block = [](void* context) {
    const auto& held = *static_cast<std::atomic<bool>*>(context);
    for (int patience = 10'000; held && patience > 0; --patience) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    EXPECT_FALSE(held) << "a call has waited for the stream that is held";
  };
  Check(forebay_stream_enqueue(device_, stream, block, &held_));
}

void DeviceTest::Release() { held_ = false; }

void DeviceTest::Fill(const Buffer& buffer, int value, forebay_stream stream) const {
  Check(forebay_fill(device_, buffer.data(), static_cast<uint8_t>(value), buffer.size(), stream));
}

void DeviceTest::Copy(const Buffer& to, const Buffer& from, forebay_stream stream) const {
  Check(forebay_copy(device_, to.data(), device_, from.data(), std::min(to.size(), from.size()),
                     stream));
}

int DeviceTest::Read(const Buffer& buffer) const {
  device().synchronize();
  return ReadBack(device(), buffer.data(), buffer.size());
}

DeviceTest::Graph DeviceTest::Capture(forebay_stream stream, const std::function<void()>& body,
                                      forebay_capture_mode mode) const {
  Check(forebay_graph_begin(device_, stream, mode));
  EXPECT_NO_THROW(body());
  forebay_graph* graph = nullptr;
  Check(forebay_graph_end(device_, stream, &graph));
  return {graph, [owner = device_](forebay_graph* each) { forebay_graph_destroy(owner, each); }};
}

void DeviceTest::Launch(const Graph& graph, forebay_stream stream) const {
  Check(forebay_graph_launch(device_, graph.get(), stream));
}

bool DeviceTest::Eventually(const std::function<bool()>& condition) const {
  for (int attempt = 0; attempt < 1000; ++attempt) {
    device().synchronize();
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

forebay_sim_counters DeviceTest::Counters() const {
  forebay_sim_counters counters;
  Check(forebay_sim_get_counters(device_, &counters, sizeof counters));
  return counters;
}

const bool& DeviceTest::FailCall(int nth) {
  fault_ = {nth, false};
  const auto intercept = [](void* context, const char*) {
    Fault& fault = *static_cast<Fault*>(context);
    if (fault.countdown == 0) return FOREBAY_OK;
    if (--fault.countdown > 0) return FOREBAY_OK;
    fault.struck = true;
    return FOREBAY_DEVICE_ERROR;
  };
  Check(forebay_sim_set_interceptor(device_, intercept, &fault_));
  return fault_.struck;
}

}  // namespace forebay::test
