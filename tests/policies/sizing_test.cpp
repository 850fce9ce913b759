#include "policies/sizing.h"

#include "tests/support/status.h"

namespace forebay {
namespace {

using test::FailsWith;
using test::Must;

absl::StatusOr<Settings> On(const DeviceTraits& device, const char* options,
                            const absl::Status& virtual_memory = absl::OkStatus()) {
  return Resolve(Must(ParseOptions(options)), device, 80 * kGiB, virtual_memory);
}

Settings OnAGpu(const char* options) { return Must(On({}, options)); }

TEST(Settings, AutoTakesPagesWhereItCanAndOtherwiseSaysWhy) {
  EXPECT_EQ(OnAGpu("").backing, BackingKind::kPages);
  EXPECT_TRUE(OnAGpu("").views);
  for (const char* option : {"fit=buddy", "growth=preallocate", "backing=chunks"}) {
    EXPECT_EQ(OnAGpu(option).backing, BackingKind::kChunks);
    EXPECT_THAT(OnAGpu(option).backing_reason, ::testing::HasSubstr(option));
    EXPECT_FALSE(OnAGpu(option).views);
  }
  const absl::Status lacking = MakeError(FOREBAY_UNIMPLEMENTED, "no virtual memory");
  EXPECT_EQ(Must(On({}, "", lacking)).backing_reason, "no virtual memory");
  EXPECT_THAT(On({}, "backing=pages", lacking), FailsWith(FOREBAY_BAD_OPTION, "no virtual memory"));
}

TEST(Settings, TheFractionSelectsPreallocation) {
  EXPECT_EQ(OnAGpu("fraction_of_gpu_memory_to_use=0.5").growth, Growth::kPreallocate);
  EXPECT_EQ(OnAGpu("initial_gpu_memory_in_mb=8").growth, Growth::kOnDemand);
}

TEST(Settings, TheDeviceGivesTheSmallestChunkAndPaddingUnlessTheUserDoes) {
  DeviceTraits device;
  device.min_chunk = 64;
  device.padding = 32;
  EXPECT_EQ(Must(On(device, "")).min_chunk, 64);
  EXPECT_EQ(Must(On(device, "")).padding, 32);
  EXPECT_EQ(Must(On(device, "min_chunk_size=1K")).min_chunk, kKiB);
  EXPECT_EQ(Must(On(device, "extra_padding=0")).padding, 0);
}

TEST(Settings, AConflictNamesBothOptions) {
  const std::pair<std::string, std::string> conflicts[] = {
      {"growth=on_demand", "fraction_of_gpu_memory_to_use=0.5"},
      {"backing=pages", "fit=buddy"},
      {"backing=pages", "growth=preallocate"},
      {"views=on", "backing=chunks"},
      {"slack=0.1", "fit=buddy"},
      {"slack=0.1", "views=off"},
      {"page_size=2M", "backing=chunks"},
      {"max_chunk_size=1K", "min_chunk_size=4K"},
      {"initial_gpu_memory_in_mb=200", "limit=100M"},
      {"reallocate_gpu_memory_in_mb=200", "limit=100M"}};
  for (const auto& [first, second] : conflicts) {
    const auto settings = On({}, absl::StrFormat("%s,%s", first, second).c_str());
    EXPECT_THAT(settings, FailsWith(FOREBAY_BAD_OPTION, first.substr(0, first.find('='))));
    EXPECT_THAT(settings, FailsWith(FOREBAY_BAD_OPTION, second.substr(0, second.find('='))));
  }
}

TEST(Settings, SharesAreOfTheTotal) {
  const Settings settings = OnAGpu("limit=50%,headroom=12.5%,overflow=250%,keep=10%");
  EXPECT_EQ(settings.limit, 40 * kGiB);
  EXPECT_EQ(settings.headroom, 10 * kGiB);
  EXPECT_EQ(settings.overflow, 200 * kGiB);
  EXPECT_EQ(settings.keep, 8 * kGiB);
}

TEST(Settings, AShareOfOverflowNeedsPagesUnlessItIsZero) {
  EXPECT_THAT(On({}, "overflow=1%,backing=chunks"), FailsWith(FOREBAY_BAD_OPTION, "overflow"));
  EXPECT_EQ(OnAGpu("overflow=0%,backing=chunks").overflow, 0);
}

TEST(Settings, AShareIsJudgedOnceTheTotalIsKnown) {
  const std::pair<const char*, const char*> cases[] = {
      {"limit=1%,initial_gpu_memory_in_mb=1024", "initial_gpu_memory_in_mb conflicts with limit"},
      {"limit=1%,reallocate_gpu_memory_in_mb=1024", "reallocate_gpu_memory_in_mb conflicts"},
      {"limit=0.000000001%", "too small a share of 80.00 GiB"},
  };
  for (const auto& [text, message] : cases) {
    SCOPED_TRACE(text);
    const Options options = Must(ParseOptions(text));
    EXPECT_OK(CheckConflicts(options));
    EXPECT_THAT(On({}, text), FailsWith(FOREBAY_BAD_OPTION, message));
    EXPECT_OK(Resolve(options, {}, LeastTotal(options), absl::OkStatus()));
    EXPECT_FALSE(Resolve(options, {}, LeastTotal(options) - 1, absl::OkStatus()).ok());
  }
}

TEST(Settings, APageSizeIsAMultipleOfTheDevicesAndAutoTakesItBack) {
  EXPECT_THAT(On({}, "page_size=3MiB"),
              FailsWith(FOREBAY_BAD_OPTION, "multiple of the device's 2"));
  EXPECT_EQ(OnAGpu("page_size=6MiB").page_size, 6 * kMiB);
  EXPECT_FALSE(OnAGpu("page_size=6MiB").coarse_pages);
  EXPECT_TRUE(OnAGpu("page_size=6MiB,page_size=auto").coarse_pages);
  EXPECT_EQ(OnAGpu("page_size=auto,fit=buddy").backing, BackingKind::kChunks);
}

TEST(Sizing, AvailableBytesLeaveTheReserveAndAreNoneBelowAChunk) {
  EXPECT_EQ(AvailableBytes(OnAGpu("reserve_fraction=0.25"), 4096), 3072);
  EXPECT_EQ(AvailableBytes(OnAGpu("reserve_fraction=0.25"), 340), 0);
}

TEST(Sizing, ChunksFollowTheFractionUnlessTheyAreSet) {
  const ChunkSizes defaults = Must(SizeChunks(OnAGpu("growth=preallocate"), 1000 * kMiB));
  EXPECT_NEAR(defaults.initial, 874 * kMiB, 2);
  EXPECT_EQ(defaults.realloc, defaults.initial);
  EXPECT_EQ(defaults.max_chunk, defaults.initial);

  const char* both =
      "growth=preallocate,initial_gpu_memory_in_mb=100,reallocate_gpu_memory_in_mb=300";
  const ChunkSizes set = Must(SizeChunks(OnAGpu(both), 1000 * kMiB));
  EXPECT_EQ(set.initial, 100 * kMiB);
  EXPECT_EQ(set.realloc, 300 * kMiB);
  EXPECT_EQ(set.max_chunk, 300 * kMiB);
  EXPECT_THAT(SizeChunks(OnAGpu(both), 310 * kMiB),
              FailsWith(FOREBAY_OUT_OF_MEMORY, "reallocate_gpu_memory_in_mb"));
  EXPECT_EQ(Must(SizeChunks(OnAGpu("growth=preallocate,limit=10M"), kGiB)).initial, 10 * kMiB);
}

TEST(Sizing, OnDemandHasNoChunkSizesAndNoReserveUnlessTheyAreSet) {
  const ChunkSizes sizes = Must(SizeChunks(OnAGpu(""), kGiB));
  EXPECT_EQ(sizes.available, kGiB);
  EXPECT_EQ(sizes.initial + sizes.realloc + sizes.max_chunk, 0);
  EXPECT_EQ(Must(SizeChunks(OnAGpu("reserve_fraction=0.5"), kGiB)).available, kGiB / 2);
}

TEST(Sizing, AFirstChunkIsRefusedInAdvanceExactlyIfThePoolWouldRefuseIt) {
  for (const std::string other :
       {"", "backing=chunks", "growth=preallocate", "reserve_fraction=0.02", "headroom=3MiB"}) {
    const Settings settings = OnAGpu((other + ",initial_gpu_memory_in_mb=101").c_str());
    for (size_t free = 96 * kMiB; free < 112 * kMiB; free += kMiB / 2) {
      const size_t usable = UsableBytes(settings, free);
      const GrowthState empty{.available = usable, .room = RoundDown(usable, settings.granularity)};
      EXPECT_EQ(SizeChunks(settings, free).ok(), StepBytes(settings, empty, kMiB).ok())
          << other << " with " << free << " bytes free";
    }
  }
}

TEST(Sizing, TheLargestChunkBindsOnDemandOnlyWhenSet) {
  EXPECT_EQ(DirectThreshold(OnAGpu(""), kGiB), kNoLimit);
  EXPECT_EQ(DirectThreshold(OnAGpu("max_chunk_size=8M"), kGiB), 8 * kMiB);
  EXPECT_NEAR(DirectThreshold(OnAGpu("growth=preallocate"), 1000 * kMiB), 874 * kMiB, 2);
}

TEST(Sizing, AStepCoversTheNeedAndStaysWithinTheRoom) {
  const GrowthState state{.held = 64 * kGiB, .available = kGiB, .room = 6 * kMiB};
  for (const char* options : {"", "backing=chunks", "growth=preallocate"}) {
    EXPECT_EQ(Must(StepBytes(OnAGpu(options), state, 3 * kMiB)), 6 * kMiB) << options;
    EXPECT_EQ(Must(StepBytes(OnAGpu(options), state, 7 * kMiB)), 0) << options;
  }
}

TEST(Sizing, ThePlannedCapacityIsCloseAndNeverFalls) {
  const Settings settings = OnAGpu("");
  size_t previous = 0;
  for (size_t capacity = 0; capacity < 200 * kGiB; capacity += 14 * kMiB) {
    const size_t planned = PlannedCapacity(settings, capacity);
    ASSERT_GE(planned, std::max(previous, capacity - (capacity / 128)));
    ASSERT_LE(planned, capacity);
    previous = planned;
  }
}

}  // namespace
}  // namespace forebay
