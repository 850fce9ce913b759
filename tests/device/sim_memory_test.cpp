// The simulated device's settings, accounts, prices and rules for memory.
#include <cmath>

#include "tests/device/sim_fixture.h"

namespace forebay::test {
namespace {

class SimMemory : public SimFixture {
 protected:
  size_t held() const { return sim->counters().held_bytes; }
  long micros() const { return std::lround(sim->counters().mapping_ms * 1000); }
};

TEST_F(SimMemory, ABadSettingIsNamed) {
  const auto expect_named = [&](auto field, auto value, const char* name) {
    forebay_sim_config bad = config;
    bad.*field = value;
    EXPECT_THAT(SimDevice::Make(bad).status(), FailsWith(FOREBAY_INVALID_ARGUMENT, name));
  };
  expect_named(&forebay_sim_config::capacity_bytes, 0, "capacity");
  expect_named(&forebay_sim_config::capacity_bytes, UINT64_MAX, "capacity");
  expect_named(&forebay_sim_config::price_scale, -1.0, "price_scale");
  expect_named(&forebay_sim_config::price_scale, std::nan(""), "price_scale");
  expect_named(&forebay_sim_config::virtual_memory, 2, "virtual_memory");
  expect_named(&forebay_sim_config::real_bytes, -1, "real_bytes");
}

TEST_F(SimMemory, SmallAllocationsPackAndLargeOnesTakeWholePages) {
  Allocated(kMiB);
  Allocated(kMiB - 512);
  Allocated(1);
  EXPECT_EQ(held(), kPage);
  const Range straw = Allocated(1);
  EXPECT_EQ(held(), 2 * kPage);
  const Range large = Allocated(kMiB + 1);
  EXPECT_EQ(held(), 3 * kPage);
  Do(sim->Free(straw));
  Do(sim->Free(large));
  EXPECT_EQ(held(), kPage);
  EXPECT_EQ(sim->counters().peak_held_bytes, 3 * kPage);
  EXPECT_EQ(Must(sim->Memory()).free, config.capacity_bytes - kPage);
}

TEST_F(SimMemory, AllocationsAndHandlesShareTheCapacityAndAFailureIsCounted) {
  config.capacity_bytes = 2 * kPage + kMiB;
  Restart();
  Allocated(kPage);
  NewPage();
  EXPECT_EQ(CodeOf(sim->Allocate(1).status()), FOREBAY_OUT_OF_MEMORY);
  EXPECT_EQ(CodeOf(sim->Create(kPage).status()), FOREBAY_OUT_OF_MEMORY);
  EXPECT_EQ(held(), 2 * kPage);
  EXPECT_EQ(sim->counters().memory_calls, 4U);
  EXPECT_EQ(micros(), 29);
}

TEST_F(SimMemory, APlainFreeWaitsForTheWholeDevice) {
  const Range memory = Allocated(kMiB);
  Event event = Recorded(NewStream());
  Do(sim->Free(memory));
  EXPECT_TRUE(Complete(event));
  EXPECT_EQ(sim->counters().host_waits, 1U);
}

TEST_F(SimMemory, PricesArePerHandleWhateverItsSizeAndScale) {
  for (const long scale : {1, 10}) {
    config.price_scale = static_cast<double>(scale);
    Restart();
    const Range range = Reserved(9 * kPage);
    const Handle small = NewPage();
    const Handle large = Must(sim->Create(8 * kPage));
    EXPECT_EQ(micros(), scale * 2 * 29);
    Do(sim->Map(At(range.begin, kPage), small));
    Do(sim->Map(At(range.begin + kPage, 8 * kPage), large));
    EXPECT_EQ(micros(), scale * 2 * (29 + 2));
    Do(sim->SetAccess(range));
    EXPECT_EQ(micros(), scale * 2 * (29 + 2 + 38));
    Do(sim->Unmap(At(range.begin, kPage)));
    EXPECT_EQ(micros(), scale * (138 + 34));
    Do(sim->Release(small));
    EXPECT_EQ(micros(), scale * (138 + 34 + 23));
    EXPECT_EQ(sim->counters().memory_calls, 8U);
  }
}

TEST_F(SimMemory, AReleasedHandleIsHeldUntilItsLastMappingGoes) {
  const Handle page = NewPage();
  const Range first = Mapped({page});
  const Range second = Mapped({page});
  Do(sim->Release(page));
  Do(sim->Unmap(first));
  EXPECT_EQ(held(), kPage);
  EXPECT_EQ(
      sim->resources(),
      (SimDevice::Resources{
          .reservations = 2, .reserved_address_bytes = 2 * kPage, .handles = 1, .mappings = 1}));
  Do(sim->Unmap(second));
  Do(sim->Unreserve(first));
  Do(sim->Unreserve(second));
  EXPECT_EQ(held(), 0U);
  EXPECT_EQ(sim->resources(), SimDevice::Resources());
}

TEST_F(SimMemory, ACallAgainstTheDriversRulesFailsAndChangesNothing) {
  const Range plain = Allocated(2 * kPage);
  const Range range = Reserved(6 * kPage);
  const auto pages = [&](size_t first, size_t count) {
    return At(range.begin + first * kPage, count * kPage);
  };
  const Handle two = Must(sim->Create(2 * kPage));
  const Handle released = NewPage();
  Do(sim->Map(pages(0, 2), two));
  Do(sim->Map(pages(2, 1), released));
  Do(sim->Release(released));
  const SimDevice::Resources before = sim->resources();
  const long micros_before = micros();

  ExpectRefused(sim->Allocate(0).status(), "size is 0");
  ExpectRefused(sim->Free(At(plain.begin, kPage)), "not a whole allocation");
  ExpectRefused(sim->Free(range), "not a whole allocation");
  ExpectRefused(sim->Reserve(kMiB).status(), "granularity");
  ExpectRefused(sim->Create(0).status(), "granularity");
  ExpectRefused(sim->Unreserve(range), "still mapped");
  ExpectRefused(sim->Unreserve(pages(3, 3)), "not a whole reservation");
  ExpectRefused(sim->Release(released), "was released");
  ExpectRefused(sim->Map(pages(3, 1), released), "was released");
  ExpectRefused(sim->Map(pages(3, 1), two), "maps whole");
  ExpectRefused(sim->Map(At(range.begin + 3 * kPage + kMiB, 2 * kPage), two), "not aligned");
  ExpectRefused(sim->Map(pages(5, 2), two), "not inside one reservation");
  ExpectRefused(sim->Map(plain, two), "not inside one reservation");
  ExpectRefused(sim->Map(pages(2, 2), two), "already mapped");
  ExpectRefused(sim->SetAccess(pages(0, 1)), "whole mappings");
  ExpectRefused(sim->SetAccess(pages(1, 2)), "whole mappings");
  ExpectRefused(sim->SetAccess(pages(0, 4)), "whole mappings");
  ExpectRefused(sim->Unmap(pages(0, 1)), "exactly one mapping");
  ExpectRefused(sim->Unmap(pages(0, 3)), "exactly one mapping");
  ExpectRefused(sim->Unmap(pages(3, 1)), "exactly one mapping");

  EXPECT_EQ(sim->resources(), before);
  EXPECT_EQ(micros(), micros_before);
}

TEST_F(SimMemory, ALackingCapabilityIsRefusedEvenWhenCalledDirectly) {
  config.virtual_memory = 0;
  Restart();
  EXPECT_EQ(CodeOf(sim->Reserve(kPage).status()), FOREBAY_UNIMPLEMENTED);
  EXPECT_EQ(CodeOf(sim->Fill(Allocated(1).begin, 0, 1, nullptr)), FOREBAY_UNIMPLEMENTED);
}

TEST_F(SimMemory, AddressesAreReusedSoThatEveryRunGetsTheSame) {
  const auto run = [&] {
    Restart();
    const Range freed = Allocated(kGiB);
    const Range kept = Reserved(config.capacity_bytes);
    Do(sim->Free(freed));
    EXPECT_EQ(Allocated(kGiB), freed);
    return kept;
  };
  const Range first = run();
  EXPECT_GE(first.begin, Address{1} << 48);
  EXPECT_LE(first.end, Address{1} << 50);
  for (int i = 0; i < 2000; ++i) ASSERT_EQ(run(), first);
}

TEST_F(SimMemory, TwoDevicesShareNoAddressesAndNoHandles) {
  const auto other = Must(SimDevice::Make(config));
  EXPECT_FALSE(Reserved(kGiB).Overlaps(At(Must(other->Reserve(kGiB)), kGiB)));
  NewPage();
  NewStream();
  ExpectRefused(sim->Release(Must(other->Create(kPage))), "never created");
  ExpectRefused(sim->SynchronizeStream(Must(other->CreateStream(0))), "never created");
}

TEST_F(SimMemory, RunningOutOfAddressesIsOutOfMemory) {
  EXPECT_THAT(sim->Reserve(size_t{1} << 50).status(),
              FailsWith(FOREBAY_OUT_OF_MEMORY, "addresses"));
}

TEST_F(SimMemory, TheInterceptorSeesEachCallAndCanFailIt) {
  std::string calls;
  sim->SetInterceptor([&](std::string_view call) {
    calls.append(call).append(" ");
    return call == "Map" ? Error(FOREBAY_DEVICE_ERROR, "injected") : absl::OkStatus();
  });
  const Range range = Reserved(kPage);
  EXPECT_THAT(sim->Map(range, NewPage()), FailsWith(FOREBAY_DEVICE_ERROR, "injected"));
  Work(Allocated(1), nullptr);
  EXPECT_EQ(calls, "Reserve Create Map Allocate ");
  EXPECT_EQ(sim->resources().mappings, 0U);
  EXPECT_EQ(sim->counters().driver_calls, 4U);
}

TEST(SimBackend, AnAddedDeviceTakesTheLowestFreeOrdinal) {
  const auto backend = SimBackend::Make();
  const forebay_sim_config config = FOREBAY_SIM_DEFAULTS;
  SimDevice* const one = Must(backend->Add(config));
  SimDevice* const two = Must(backend->Add(config));
  EXPECT_EQ(two->name(), "sim:2");
  Do(backend->SetCurrentDevice(1));
  backend->Remove(one);
  EXPECT_EQ(CodeOf(backend->Open(1).status()), FOREBAY_UNKNOWN_DEVICE);
  EXPECT_EQ(Must(backend->CurrentDevice()), 0);
  EXPECT_EQ(Must(backend->Add(config))->name(), "sim:1");
  backend->Remove(two);
  EXPECT_EQ(Must(backend->DeviceCount()), 2);
}

}  // namespace
}  // namespace forebay::test
