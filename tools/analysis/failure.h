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

  // The device had the room, so a named pool's own limit must have been in the way.
  bool WasBoundByItsPool() const {
    return shortfall_bytes > 0 && device_room_bytes >= request_bytes &&
           *device_room_bytes - request_bytes >= live_bytes;
  }
};

// The run's message also counted bounds that no record holds: a named pool's own limit, and
// overflow that was allowed but unused. So where it gives another shortfall than the records, it is
// right.
uint64_t AgreeWithMessage(uint64_t shortfall_bytes, const TraceDetails::Failure& failure);

// Nothing unless EndsAtFailure.
std::optional<FatalFailure> FindFatalFailure(const Trace& trace);

}  // namespace forebay
