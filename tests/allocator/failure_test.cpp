// A driver call fails: each one of a script's calls, in turn.
#include <set>

#include "tests/allocator/rig.h"

namespace forebay::test {
namespace {

// A program that goes through every part of the slow path, and carries on after any error.
class Script {
 public:
  explicit Script(Rig& rig)
      : rig_(rig), main_(rig.NewStream()), side_(rig.NewStream()), bare_(rig.NewBareStream()) {}

  void Run() {
    std::vector<void*> blocks = {Allocate(kKiB, main_), Allocate(100 * kKiB, bare_)};
    for (int i = 0; i < 6; ++i) blocks.push_back(Allocate(16 * kMiB, main_));
    Use(blocks[2], side_);
    for (const int index : {2, 4, 6}) Free(std::exchange(blocks[index], nullptr));
    void* large = Allocate(64 * kMiB, side_);
    Use(large, bare_);
    Free(large);
    Note(forebay_trim(rig_.pool(), 64 * kMiB));
    blocks.push_back(Allocate(32 * kMiB, bare_));
    for (void* block : blocks) Free(block);
    Note(forebay_trim(rig_.pool(), 0));
  }

  int errors() const { return errors_; }

 private:
  bool Note(forebay_status status) {
    errors_ += status == FOREBAY_OK ? 0 : 1;
    Check(forebay_validate(rig_.pool()));
    return status == FOREBAY_OK;
  }

  void* Allocate(size_t bytes, Stream stream) {
    void* block = nullptr;
    if (Note(forebay_allocate(rig_.pool(), bytes, stream, &block))) {
      Check(forebay_sim_acquire(rig_.device(), block, bytes, stream));
    }
    return block;
  }

  void Use(void* block, Stream stream) {
    if (block != nullptr && Note(forebay_record_stream(block, stream))) {
      Check(forebay_sim_use(rig_.device(), block, stream));
    }
  }

  void Free(void* block) {
    if (block != nullptr) rig_.Free(block);
  }

  Rig& rig_;
  Stream main_;
  Stream side_;
  Stream bare_;
  int errors_ = 0;
};

// Fails `length` calls from the `first` on. Returns the name of the first, if the script got there.
std::optional<std::string> RunFailing(const char* options, forebay_status error, int first,
                                      int length) {
  Rig rig(128 * kMiB, options);
  Script script(rig);
  std::optional<std::string> failed;
  int calls = 0;
  rig.sim().SetInterceptor([&](std::string_view call) {
    const int index = calls++;
    if (index == first) failed = call;
    return index >= first && index < first + length ? MakeError(error, "injected")
                                                    : absl::OkStatus();
  });
  script.Run();
  rig.sim().SetInterceptor(nullptr);
  EXPECT_TRUE(failed || script.errors() == 0);

  Check(forebay_trim(rig.pool(), 0));
  SimDevice::Resources left = rig.sim().resources();
  left.events = 0;  // spare ones are kept
  EXPECT_EQ(left, SimDevice::Resources());
  EXPECT_EQ(rig.stats().reserved_bytes, 0);
  EXPECT_NE(rig.TryAllocate(128 * kMiB), nullptr);
  return failed;
}

TEST(FailedRelease, IsTriedAgainWhenThePoolNeedsTheRoom) {
  Rig rig(128 * kMiB);
  rig.Free(rig.Allocate(128 * kMiB));
  rig.sim().SetInterceptor([](std::string_view call) {
    return call == "Unmap" ? MakeError(FOREBAY_DEVICE_ERROR, "injected") : absl::OkStatus();
  });
  EXPECT_FAILS(forebay_trim(rig.pool(), 0), FOREBAY_DEVICE_ERROR, "injected");
  rig.sim().SetInterceptor(nullptr);
  EXPECT_NE(rig.TryAllocate(128 * kMiB), nullptr);
}

class DriverFailure : public ::testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, DriverFailure,
                         ::testing::Values("backing=pages", "views=off", "backing=chunks",
                                           "fit=buddy", "max_chunk_size=32MiB"),
                         NameOfOptions);

TEST_P(DriverFailure, AtAnyCallLeavesThePoolValidAndLeaksNothing) {
  std::set<std::string> failed_calls;
  for (const forebay_status error : {FOREBAY_DEVICE_ERROR, FOREBAY_OUT_OF_MEMORY}) {
    // A run of failures also hits the calls that roll back the first.
    for (const int length : {1, 3}) {
      for (int first = 0; !HasFailure(); ++first) {
        SCOPED_TRACE(absl::StrFormat("%d calls from call %d", length, first));
        const std::optional<std::string> failed = RunFailing(GetParam(), error, first, length);
        if (!failed) break;
        failed_calls.insert(*failed);
      }
    }
  }
  std::vector<std::string> expected = {"Memory",      "InspectStream", "CreateEvent",
                                       "RecordEvent", "QueryEvent",    "SynchronizeEvent"};
  const bool chunks =
      GetParam() == std::string("backing=chunks") || GetParam() == std::string("fit=buddy");
  if (chunks) {
    expected.insert(expected.end(), {"Allocate", "Free"});
  } else {
    expected.insert(expected.end(),
                    {"Reserve", "Create", "Map", "SetAccess", "Unmap", "Release", "Unreserve"});
  }
  EXPECT_THAT(failed_calls, ::testing::IsSupersetOf(expected));
}

}  // namespace
}  // namespace forebay::test
