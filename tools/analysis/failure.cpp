#include "tools/analysis/failure.h"

#include <algorithm>
#include <span>

#include "device/address.h"
#include "tools/analysis/message.h"

namespace forebay {

bool EndsAtFailure(const Trace& trace) {
  if (trace.details.failures.empty()) return false;
  const TraceDetails::Failure& failure = trace.details.failures.back();
  const std::span after = std::span(trace.events).subspan(failure.event);
  return failure.bytes > 0 && std::ranges::count(after, TraceOp::kAlloc, &TraceEvent::op) == 0;
}

std::optional<FatalFailure> FindFatalFailure(const Trace& trace) {
  if (!EndsAtFailure(trace)) return std::nullopt;
  const TraceDetails::Failure& failure = trace.details.failures.back();
  FatalFailure fatal;
  fatal.request_bytes = failure.bytes;
  fatal.device_room_bytes = trace.details.capacity_bytes;
  for (const TraceEvent& event : std::span(trace.events).first(failure.event)) {
    if (event.op == TraceOp::kAlloc) fatal.live_bytes += event.bytes;
    if (event.op == TraceOp::kFree) fatal.live_bytes -= event.bytes;
  }
  uint64_t held = fatal.live_bytes;
  uint64_t overflow = 0;
  for (const TraceDetails::Reserved& reserved : trace.details.reserved) {
    if (reserved.event > failure.event) break;
    held = reserved.bytes;
    overflow = reserved.overflow_bytes;
  }
  // A profile's capacity is the whole card's, of which others may have held a part.
  if (failure.device_free_bytes && held + *failure.device_free_bytes > 0) {
    fatal.device_room_bytes = held + *failure.device_free_bytes;
  }
  const std::string& message = failure.explanation;
  fatal.is_beyond_a_replay = LiveElsewhere(message) > 0 || BlamesOtherPools(message);
  if (!fatal.device_room_bytes) return fatal;
  const uint64_t needed = fatal.live_bytes + std::min(failure.bytes, UINT64_MAX - fatal.live_bytes);
  const uint64_t beyond_room = SaturatingSub(needed, *fatal.device_room_bytes);
  fatal.shortfall_bytes =
      AgreeWithMessage(SaturatingSub(beyond_room, overflow + LiveElsewhere(message)), message);
  // The device had the room, so the pool's own options were in the way.
  fatal.is_beyond_a_replay |= beyond_room == 0 && IsOfANamedPool(message);
  return fatal;
}

}  // namespace forebay
