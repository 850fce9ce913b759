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
  uint64_t overflow_bytes = 0;  // what it held in host memory besides

  // The figure of the out-of-memory message. 0 if the bytes were there, but could not be used.
  std::optional<uint64_t> Shortfall() const;
};

// Nothing unless EndsAtFailure.
std::optional<FatalFailure> FindFatalFailure(const Trace& trace);

}  // namespace forebay
