#include "trace/trace_builder.h"

#include <algorithm>
#include <utility>

#include "trace/csv.h"

namespace forebay {
namespace {}  // namespace

absl::Status TraceBuilder::Add(const TraceRow& row) {
  FOREBAY_ASSIGN_OR_RETURN(const TraceEvent event, Interpret(row));
  trace_.events.push_back(event);
  trace_.lines.push_back(row.line);
  if (row.op == TraceOp::kStep) step_ends_.push_back(trace_.events.size());
  return absl::OkStatus();
}

absl::StatusOr<Trace> TraceBuilder::Finish() && {
  if (trace_.allocations == 0) return Error(kBadTrace, "the trace has no alloc row");
  const size_t steps = step_ends_.size();
  trace_.steps = steps;
  trace_.streams = streams_.size();
  trace_.steady_from =
      steps >= 3 ? step_ends_[steps - steps / 3 - 1] : trace_.events.size() * 2 / 3;
  return std::move(trace_);
}

absl::StatusOr<TraceEvent> TraceBuilder::Interpret(const TraceRow& row) {
  if (row.op == TraceOp::kSync && !row.stream.empty()) {
    return Error(kBadTrace, "sync waits for the whole device, so it cannot name stream %s",
                 Quote(row.stream));
  }
  if (row.op == TraceOp::kSync || row.op == TraceOp::kStep) return TraceEvent{.op = row.op};
  if (row.id.empty()) return Error(kBadTrace, "the row has no id");
  return row.op == TraceOp::kAlloc ? Alloc(row) : FreeOrUse(row);
}

absl::StatusOr<TraceEvent> TraceBuilder::Alloc(const TraceRow& row) {
  if (!row.bytes) return Error(kBadTrace, "the alloc has no bytes");
  const uint64_t bytes = *row.bytes;
  if (bytes == 0) return Error(kBadTrace, "an alloc of 0 bytes holds no memory; leave it out");
  if (bytes > limits_.live_bytes - live_bytes_) {
    return Error(kBadTrace, "an alloc of %d bytes takes the live total above the limit of %d",
                 bytes, limits_.live_bytes);
  }
  FOREBAY_ASSIGN_OR_RETURN(const uint16_t stream, NumberStream(row.stream));
  if (const auto [first, is_new] = live_.emplace(row.id, trace_.events.size()); !is_new) {
    return Error(kBadTrace, "id %s is allocated twice: it has been live since line %d",
                 Quote(row.id), trace_.lines[first->second]);
  }
  ++trace_.allocations;
  live_bytes_ += bytes;
  trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live_bytes_);
  return TraceEvent{TraceOp::kAlloc, stream, TakeSlot(), bytes};
}

absl::StatusOr<TraceEvent> TraceBuilder::FreeOrUse(const TraceRow& row) {
  const auto found = live_.find(row.id);
  if (found == live_.end()) {
    return Error(kBadTrace, "id %s is not live: it was never allocated, or is already freed",
                 Quote(row.id));
  }
  const TraceEvent alloc = trace_.events[found->second];
  if (row.bytes && *row.bytes != alloc.bytes) {
    return Error(kBadTrace, "id %s has %d bytes here, but %d on line %d", Quote(row.id), *row.bytes,
                 alloc.bytes, trace_.lines[found->second]);
  }
  if (row.op == TraceOp::kUse) {
    FOREBAY_ASSIGN_OR_RETURN(const uint16_t stream, NumberStream(row.stream));
    return TraceEvent{.op = TraceOp::kUse, .stream = stream, .slot = alloc.slot};
  }
  if (!row.stream.empty()) {
    FOREBAY_ASSIGN_OR_RETURN(const uint16_t stream, NumberStream(row.stream));
    if (stream != alloc.stream) {
      return Error(kBadTrace, "id %s was not allocated on stream %s; say that with a use row",
                   Quote(row.id), Quote(row.stream));
    }
  }
  live_.erase(found);
  live_bytes_ -= alloc.bytes;
  spare_slots_.push_back(alloc.slot);
  return TraceEvent{TraceOp::kFree, alloc.stream, alloc.slot, alloc.bytes};
}

absl::StatusOr<uint16_t> TraceBuilder::NumberStream(const std::string& name) {
  if (name.empty()) return Error(kBadTrace, "the row has no stream");
  const uint16_t number = streams_.try_emplace(name, streams_.size()).first->second;
  if (streams_.size() > limits_.streams) {
    return Error(kBadTrace, "a trace may have at most %d streams", limits_.streams);
  }
  return number;
}

uint32_t TraceBuilder::TakeSlot() {
  if (spare_slots_.empty()) return trace_.slots++;
  const uint32_t slot = spare_slots_.back();
  spare_slots_.pop_back();
  return slot;
}

}  // namespace forebay
