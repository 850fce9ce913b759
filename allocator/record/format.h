// The file format of recordings; see docs/recording.md.
#pragma once

#include <cstdint>
#include <string_view>

namespace forebay::recording {

// The file starts with these bytes, and then the version in one.
inline constexpr std::string_view kMagic = "FOREBAY\x1a";
inline constexpr uint8_t kVersion = 3;
inline constexpr uint8_t kOldestVersion = 1;

enum class Op : uint8_t {
  kAlloc = 1,
  kFree,    // `bytes` is 0 if it was not looked up, and then there is only the address
  kFreeOn,  // likewise
  kUse,
  kReserved,  // by all pools of the memory
  kFailure,
  kCapacity,
  kLive,  // a block, in the state at the end
  kEnd,   // the state at the end is complete
  // `bytes` of text follow each of these.
  kMemoryName,   // of `memory`
  kTagName,      // of `tag`
  kFrame,        // it is the next stack, from 1, and `stack` is its caller
  kExplanation,  // of the latest failure
  kOptions,      // of `memory`: those that a replay would need
  // From version 2 on, and with no text.
  kOverflow,  // held by all pools of the memory
  // From version 3 on.
  kStep,  // of the whole process, so it names no memory
};

constexpr Op LastOpOf(uint8_t version) {
  if (version == 1) return Op::kOptions;
  return version == 2 ? Op::kOverflow : Op::kStep;
}

constexpr bool HasText(Op op) { return op >= Op::kMemoryName && op <= Op::kOptions; }

// In the file: the op in a byte, then the others in this order, as unsigned LEB128 numbers. The
// first three are differences from the record before, with the sign in the lowest bit.
struct Record {
  Op op{};
  uint64_t time = 0;  // nanoseconds, in the file
  uint64_t address = 0;
  uint64_t stream = 0;
  uint64_t bytes = 0;
  uint16_t memory = 0;
  uint16_t tag = 0;
  uint32_t stack = 0;
};

constexpr uint64_t ToDifference(uint64_t value, uint64_t previous) {
  const uint64_t difference = value - previous;
  return (difference << 1) ^ -(difference >> 63);
}

constexpr uint64_t FromDifference(uint64_t difference, uint64_t previous) {
  return previous + ((difference >> 1) ^ -(difference & 1));
}

}  // namespace forebay::recording
