// The failed request that ended a recorded run.
#pragma once

#include <cstdint>
#include <optional>

#include "tools/trace/trace.h"

namespace forebay {

// Whether no allocation followed the file's last failed request. A program that went on allocating
// had coped with its failure.
bool EndsAtFailure(const Trace& trace);

// How the run stood at that request. All of it is from the file, and none from a replay.
struct FatalFailure {
  uint64_t live_bytes = 0;  // as they were asked for
  uint64_t request_bytes = 0;
  // What the allocator held of the device, and what it could still get. Empty if that is unknown.
  std::optional<uint64_t> device_room_bytes;
  // 0 if the bytes were there, but could not be used.
  std::optional<uint64_t> shortfall_bytes;
  // A replay has one pool, which is always on the device. This failure came of there being others.
  bool is_beyond_a_replay = false;
};

// Nothing unless EndsAtFailure.
std::optional<FatalFailure> FindFatalFailure(const Trace& trace);

}  // namespace forebay
