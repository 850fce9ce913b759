#include "tools/analysis/failure.h"

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "device/address.h"
#include "policies/units.h"

namespace forebay {

bool EndsAtFailure(const Trace& trace) {
  if (trace.details.failures.empty()) return false;
  const TraceDetails::Failure& failure = trace.details.failures.back();
  const std::span after = std::span(trace.events).subspan(failure.event);
  return failure.bytes > 0 && std::ranges::count(after, TraceOp::kAlloc, &TraceEvent::op) == 0;
}

// stats/out_of_memory.cpp writes these words, with the size rounded to two decimals.
uint64_t AgreeWithMessage(uint64_t shortfall_bytes, const TraceDetails::Failure& failure) {
  constexpr std::string_view kLabel = "\n  Shortfall: at least ";
  const size_t label = failure.explanation.rfind(kLabel);
  if (label == std::string::npos) return shortfall_bytes;
  const std::string rest = failure.explanation.substr(label + kLabel.size());
  const std::string stated = rest.substr(0, rest.find(". "));
  if (stated == FormatSize(shortfall_bytes)) return shortfall_bytes;
  return ParseSize(stated).value_or(shortfall_bytes);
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
  if (fatal.device_room_bytes) {
    const uint64_t needed =
        fatal.live_bytes + std::min(failure.bytes, UINT64_MAX - fatal.live_bytes);
    fatal.shortfall_bytes = AgreeWithMessage(
        SaturatingSub(SaturatingSub(needed, *fatal.device_room_bytes), overflow), failure);
  }
  return fatal;
}

}  // namespace forebay
