// Targets, and the allocator over plug-ins that need no driver.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <set>
#include <sstream>
#include <thread>
#include <vector>

#include "forebay/devices.hpp"
#include "tests/support/outcome.h"

namespace forebay::test {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

Device Old(const char* name = "old:0") {
  EXPECT_EQ(LoadPlugin(PLUGINS_DIR "/libversion_1.so"), "old");
  return Device(name);
}

TEST(Targets, ParseIntoTheirParts) {
  const forebay_target gpu = Target("cuda:1+graphs+peers").get();
  EXPECT_EQ(gpu.os, FOREBAY_OS_LINUX);
  EXPECT_EQ(gpu.arch, FOREBAY_ARCH_NVIDIA);
  EXPECT_EQ(gpu.bits, 64);
  EXPECT_EQ(gpu.index, 1);
  EXPECT_EQ(gpu.features, FOREBAY_FEATURE_GRAPHS | FOREBAY_FEATURE_PEERS);

  const forebay_target other = Target("windows-32-npu_2").get();
  EXPECT_EQ(other.os, FOREBAY_OS_WINDOWS);
  EXPECT_EQ(other.bits, 32);
  EXPECT_EQ(other.arch, FOREBAY_ARCH_PLUGIN);
  EXPECT_STREQ(other.plugin, "npu_2");
  EXPECT_EQ(other.index, FOREBAY_NO_INDEX);
}

TEST(Targets, PrintAsTheyParseAndAllDiffer) {
  std::set<Target> all;
  const std::string longest =
      "windows-32-" + std::string(31, 'n') +
      ":2147483647+copies+device_events+virtual_memory+graphs+peers+sharing+pinned+managed+on_chip";
  for (const std::string text :
       {"host", "host:0", "cuda", "cuda:0", "cuda:1", "cuda:1+graphs", "hip:1", "sycl", "sim:3",
        "opencl:0", "npu", "macos-64-arm", "linux-32-x86", "windows-64-cuda:0", longest.c_str()}) {
    std::ostringstream printed;
    printed << Target(text);
    EXPECT_EQ(printed.str(), text);
    EXPECT_TRUE(all.insert(Target(text)).second) << text;
  }
  EXPECT_EQ(Target("linux-64-nvidia:1+peers+graphs"), Target("cuda:1+graphs+peers"));
  EXPECT_EQ(Target("host"), Target::Host());
  EXPECT_LT(Target("cuda:2"), Target("cuda:10"));
}

TEST(Targets, NamesThatAPluginMayHaveStayFreeForIt) {
  for (const char* name :
       {"opencl", "metal", "vulkan", "npu", "xpu", "tpu", "rocm", "cpu", "gpu"}) {
    EXPECT_EQ(Target(name).get().arch, FOREBAY_ARCH_PLUGIN) << name;
  }
}

TEST(Targets, BadTextIsRefusedWithItsCause) {
  forebay_target target{};
  for (const auto& [text, cause] :
       std::vector<std::pair<std::string, const char*>>{{"", "a name such as"},
                                                        {"CUDA", "a name such as"},
                                                        {" cuda", "a name such as"},
                                                        {std::string(32, 'n'), "a name such as"},
                                                        {"cuda:", "an index"},
                                                        {"cuda:-1", "an index"},
                                                        {"cuda: 1", "an index"},
                                                        {"cuda:1:2", "an index"},
                                                        {"cuda:99999999999", "an index"},
                                                        {"cuda+", "a feature is one of copies"},
                                                        {"plan9-64-x86", "the system is"},
                                                        {"linux-16-x86", "32 or 64"},
                                                        {"\x1b[2J", "\\x1b"}}) {
    EXPECT_FAILS(forebay_parse_target(text.c_str(), &target), FOREBAY_UNKNOWN_DEVICE, cause);
  }
}

TEST(Targets, OneThatWasFilledInBadlyIsRefused) {
  std::array<char, FOREBAY_TARGET_TEXT_SIZE> text{};
  forebay_target target = forebay_host_target();
  target.bits = 8;
  EXPECT_FAILS(forebay_print_target(&target, text.data()), FOREBAY_INVALID_ARGUMENT, "bits");
  target = Target("npu").get();
  std::memset(target.plugin, 'n', sizeof target.plugin);
  EXPECT_FAILS(forebay_set_current_device(&target), FOREBAY_INVALID_ARGUMENT, "plugin");
  std::memset(&target, 0x7f, sizeof target);
  EXPECT_FAILS(forebay_print_target(&target, text.data()), FOREBAY_INVALID_ARGUMENT, "os");
}

TEST(Targets, AHostHasNoCurrentDeviceAndADeviceNeedsAnIndex) {
  EXPECT_EQ(Target::Host().current(), std::nullopt);
  Target::Host().make_current();
  Old();
  EXPECT_FAILS(forebay_set_current_device(&Target("old").get()), FOREBAY_INVALID_ARGUMENT,
               "no index");
  EXPECT_FAILS(forebay_set_current_device(&Target("old:2").get()), FOREBAY_UNKNOWN_DEVICE, "old:1");
  std::thread([] {
    Target("old:1").make_current();
    EXPECT_EQ(Target("old").current(), 1);
    EXPECT_EQ(Device("old").get(), Device("old:1").get());
  }).join();
  EXPECT_EQ(Target("old").current(), 0);
}

TEST(Targets, ADeviceIsFoundOnlyWithTheFeaturesAskedForAndOnThisMachine) {
  const Target host(Device("host+pinned"));
  EXPECT_TRUE(host.has(FOREBAY_FEATURE_COPIES));
  EXPECT_FALSE(host.has(FOREBAY_FEATURE_GRAPHS));
  EXPECT_EQ(host.device().get(), Device("host").get());
  forebay_device* device = nullptr;
  EXPECT_FAILS(forebay_find_device("host+graphs", &device), FOREBAY_UNIMPLEMENTED, "graph capture");
  EXPECT_FAILS(forebay_find_device("macos-64-arm", &device), FOREBAY_UNKNOWN_DEVICE,
               "another kind");
  EXPECT_FAILS(forebay_find_device("npu", &device), FOREBAY_UNKNOWN_DEVICE,
               "cuda, hip, sycl, host");
}

TEST(Properties, AreUnknownWhereADeviceHasNoSuchThing) {
  const forebay_properties host = PropertiesOf(Device("host"));
  EXPECT_GT(host.memory_bytes, 0);
  EXPECT_GT(host.multiprocessors, 0);
  EXPECT_EQ(host.shares_host_memory, 1);
  EXPECT_EQ(host.warp_size, FOREBAY_UNKNOWN);
  EXPECT_STREQ(host.driver_version, "");
  forebay_bank_size size{};
  EXPECT_FAILS(forebay_get_bank_size(Device("host").get(), &size), FOREBAY_UNIMPLEMENTED,
               "on-chip");
}

TEST(PluginOfVersion1, GivesItsPropertiesAndSettings) {
  const forebay_properties found = PropertiesOf(Old());
  EXPECT_EQ(found.name, std::string(255, 'x'));
  EXPECT_EQ(found.memory_bytes, 1024 * kMiB);
  EXPECT_EQ(found.warp_size, 16);
  EXPECT_EQ(found.shares_host_memory, 0);
  EXPECT_EQ(found.fp16, FOREBAY_UNKNOWN);
  int32_t ignored = 1;
  Check(forebay_set_bank_size(Old().get(), FOREBAY_BANKS_FOUR_BYTES, &ignored));
  EXPECT_EQ(ignored, 0);
  Check(forebay_set_cache_preference(Old().get(), nullptr, FOREBAY_PREFER_L1, &ignored));
  EXPECT_EQ(ignored, 1);
}

TEST(PluginOfVersion1, SizesThePoolsChunksAndBlocks) {
  const Pool pool(Old(), "pool");
  const Buffer first(pool, 6 * kMiB);
  EXPECT_EQ(pool.stats().reserved_bytes, 7 * kMiB);
  EXPECT_EQ(pool.stats().live_bytes, (6 * kMiB) + 512);
  const Buffer second(pool, 2 * kMiB);
  EXPECT_EQ(pool.stats().reserved_bytes, 10 * kMiB);
  Buffer(pool, 100 * kMiB).data();  // above the largest chunk, so it goes straight back
  EXPECT_EQ(pool.stats().reserved_bytes, 10 * kMiB);
}

TEST(PluginOfVersion1, ItsSizesGiveWayToOptionsAndToALimit) {
  const auto first_chunk = [](const char* options) {
    const Pool pool(Old(), "pool", options);
    const Buffer block(pool, 100 << 10);
    return pool.stats().reserved_bytes;
  };
  EXPECT_EQ(first_chunk("initial_gpu_memory_in_mb=20"), 20 * kMiB);
  EXPECT_EQ(first_chunk("limit=2MiB"), 2 * kMiB);
  EXPECT_EQ(first_chunk("fraction_of_gpu_memory_to_use=0.5"), 64 * kMiB);
  EXPECT_GT(first_chunk("fraction_of_gpu_memory_to_use=0.5,max_chunk_size=1GiB"), 400 * kMiB);
}

TEST(PluginOfVersion1, IsAskedForNoMoreThanItsLargestChunk) {
  for (const char* options : {"", "fit=buddy"}) {
    const Pool pool(Old(), "pool", options);
    const Buffer block(pool, 40 * kMiB);
    EXPECT_LE(pool.stats().reserved_bytes, 41 * kMiB);
  }
  forebay_pool* pool = nullptr;
  EXPECT_FAILS(forebay_pool_create(Old().get(), "pool", "initial_gpu_memory_in_mb=65", &pool),
               FOREBAY_BAD_OPTION, "the device's max_chunk_size");
}

TEST(PluginOfVersion1, AForkedChildIsRefusedOnceItHasStarted) {
  Old();
  const pid_t child = fork();
  forebay_device* device = nullptr;
  if (child == 0) _exit(forebay_find_device("old:1", &device));
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), FOREBAY_UNAVAILABLE);
}

TEST(PluginOfVersion1, AddressesWithHighBitsAreToldFromOthers) {
  const Pool pool(Old(), "pool");
  for (const size_t bytes : {size_t{100}, kMiB}) {
    void* block = nullptr;
    Check(forebay_allocate(pool.get(), bytes, nullptr, &block));
    const auto address = reinterpret_cast<uintptr_t>(block);
    EXPECT_EQ(address >> 48, 0xffffU);
    EXPECT_FAILS(forebay_free(reinterpret_cast<void*>(address << 14 >> 14)),
                 FOREBAY_FOREIGN_POINTER, "");
    Check(forebay_free(block));
    EXPECT_FAILS(forebay_free(block), FOREBAY_DOUBLE_FREE, "");
  }
  Check(forebay_validate(pool.get()));
}

TEST(MinimalPlugin, IsOnlyLoadedOnceAndHasOnlyTheStreamsThatForebayMakes) {
  LoadPlugin(PLUGINS_DIR "/libminimal.so");
  const size_t count = forebay_backend_count();
  const Device device(LoadPlugin(PLUGINS_DIR "/../plugins/libminimal.so"));
  EXPECT_EQ(forebay_backend_count(), count);
  const Stream stream(device);
  std::memset(Buffer(Pool(device), kMiB, stream.get()).data(), 1, kMiB);

  int vendors_stream = 0;
  void* block = nullptr;
  EXPECT_NE(forebay_allocate(Pool(device).get(), kMiB, &vendors_stream, &block), FOREBAY_OK);
  forebay_device* found = nullptr;
  EXPECT_FAILS(forebay_find_device_of_stream("minimal", stream.get(), &found),
               FOREBAY_UNIMPLEMENTED, "by its name");
}

}  // namespace
}  // namespace forebay::test
