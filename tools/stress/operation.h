// One step of a stress test. Blocks, streams, pools, graphs and checkpoints go by number, and an
// operation that does not apply is skipped, so that any list of operations is a correct program.
// A saved case spells each verb in snake_case, and a number that it leaves out is 0.
//
// To test a new feature, add its verbs here and in operation.cpp, an episode that emits them to
// features.cpp, and a driver, which executor.cpp calls. What must be remembered goes in the model,
// and what must hold in the oracle. tests/stress/parts_test.cpp tests those two with no allocator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace forebay::stress {

enum class Verb : uint8_t {
  kAllocate,
  // Allocates, and frees the block that had the number, from the callback if that runs.
  kReallocate,
  // Allocates; after a failure or an overflow, trims every pool, judges it and tries again.
  kInsist,
  // Allocates and frees `count` blocks.
  kBurst,
  // Orders the stream behind the block's own, and records it.
  kUse,
  kFree,
  kFreeOn,
  kTag,
  // Created streams begin registered.
  kReplaceStream,
  kRegister,
  kUnregister,
  kWait,
  kSyncStream,
  kSyncDevice,
  // sim's clock ticks once for each operation.
  kIdle,
  // Stops a stream for up to 2,000 operations; on a real device, microseconds.
  kStall,
  // The thread's next `calls` driver calls, but for the first `after`.
  kFail,
  // Lets events complete, and other threads run, between those calls.
  kDelay,
  kTrim,
  // With no bytes, goes back to the first limit.
  kLimit,
  kCreatePool,
  kDestroyPool,
  kPush,
  kPop,
  kSleep,
  kWake,
  kCheckpoint,
  kRestore,
  kDropCheckpoint,
  // With pool 0 it is not announced. `first_bytes` is its warm-up, or its first request.
  kCapture,
  kFork,
  kEndCapture,
  kLaunch,
  kDestroyGraph,
  kMove,
  kRebalance,
  // Waits for the device, and looks for overflow that nothing needs.
  kHeal,
  kMisuse,
  // Compares all counters with the model.
  kAudit,
};
inline constexpr size_t kVerbs = static_cast<size_t>(Verb::kAudit) + 1;

// Each number is below its count.
inline constexpr uint16_t kThreads = 64;
inline constexpr uint16_t kBlocks = 32768;
inline constexpr uint16_t kStreams = 64;
inline constexpr uint16_t kPools = 8;
inline constexpr uint16_t kGraphs = 4;
inline constexpr uint16_t kCheckpoints = 2;
inline constexpr uint16_t kTags = 4;
inline constexpr uint16_t kLongestBurst = 64;

inline constexpr uint16_t kDefaultStream = 0;
inline constexpr uint16_t kPerThreadStream = 1;
inline constexpr uint16_t kFirstCreatedStream = 2;

// The default pool of each forebay_memory_kind has that number.
inline constexpr uint16_t kDefaultPool = 0;
inline constexpr uint16_t kFirstNamedPool = 3;

// The kinds of named pool, which a case gives by number.
enum class Recipe : uint8_t {
  kPlain,
  kChunks,
  kBuddy,
  kNoViews,
  kLimited,
  kDirect,
  kPinned,
  kCommunication,
  kUserMemory,
  kOnHost,
  kNoOverflow,
  kOwnOverflow,
};
inline constexpr uint16_t kRecipes = static_cast<uint16_t>(Recipe::kOwnOverflow) + 1;

enum class Misuse : uint8_t {
  kDoubleFree,
  kInteriorFree,
  kInteriorRecord,
  kForeignFree,
  kBadAlignment,
  kOverflow,
  kDestroyDefaultPool,
  kPopWithoutPush,
  kDamagedHandle,
};
inline constexpr uint16_t kMisuses = static_cast<uint16_t>(Misuse::kDamagedHandle) + 1;

// Describe() says which members a verb has, and what `other`, `mode` and `amount` mean to it.
struct Operation {
  Verb verb = Verb::kIdle;
  uint16_t thread = 0;
  uint16_t block = 0;
  uint16_t stream = 0;
  uint16_t pool = 0;
  uint16_t other = 0;
  uint16_t mode = 0;
  uint64_t amount = 0;

  friend bool operator==(const Operation&, const Operation&) = default;
};

struct Field {
  const char* name;
  uint16_t Operation::* member;
  uint16_t count;
};

struct Syntax {
  const char* name;
  std::vector<Field> fields{};   // `thread`, which every verb has, is not among them
  const char* amount = nullptr;  // its name, if the verb has one
  uint64_t most = 0;
};

const Syntax& Describe(Verb verb);

// Whether every member that the verb has is in range.
bool IsWellFormed(const Operation& operation);

}  // namespace forebay::stress
