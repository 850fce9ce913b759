#include "tools/analysis/failure.h"

#include <algorithm>
#include <span>

#include "device/address.h"

namespace forebay {

bool EndsAtFailure(const Trace& trace) {
  if (trace.details.failures.empty()) return false;
  const TraceDetails::Failure& failure = trace.details.failures.back();
  const std::span after = std::span(trace.events).subspan(failure.event);
  return failure.bytes > 0 && std::ranges::count(after, TraceOp::kAlloc, &TraceEvent::op) == 0;
}

std::optional<uint64_t> FatalFailure::Shortfall() const {
  if (!device_room_bytes) return std::nullopt;
  const uint64_t needed = live_bytes + std::min(request_bytes, UINT64_MAX - live_bytes);
  return SaturatingSub(SaturatingSub(needed, *device_room_bytes), overflow_bytes);
}

std::optional<FatalFailure> FindFatalFailure(const Trace& trace) {
  if (!EndsAtFailure(trace)) return std::nullopt;
  const TraceDetails::Failure& failure = trace.details.failures.back();
  FatalFailure fatal{.request_bytes = failure.bytes,
                     .device_room_bytes = trace.details.capacity_bytes};
  for (const TraceEvent& event : std::span(trace.events).first(failure.event)) {
    if (event.op == TraceOp::kAlloc) fatal.live_bytes += event.bytes;
    if (event.op == TraceOp::kFree) fatal.live_bytes -= event.bytes;
  }
  uint64_t held = fatal.live_bytes;
  for (const TraceDetails::Reserved& reserved : trace.details.reserved) {
    if (reserved.event > failure.event) break;
    held = reserved.bytes;
    fatal.overflow_bytes = reserved.overflow_bytes;
  }
  // A profile's capacity is the whole card's, of which others may have held a part.
  if (failure.device_free_bytes && held + *failure.device_free_bytes > 0) {
    fatal.device_room_bytes = held + *failure.device_free_bytes;
  }
  return fatal;
}

}  // namespace forebay
