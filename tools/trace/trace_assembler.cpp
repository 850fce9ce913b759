#include "tools/trace/trace_assembler.h"

#include <algorithm>
#include <utility>

namespace forebay {
namespace {

// A column stays empty until it has something to say.
template <class Value>
void SetCell(std::vector<Value>& column, size_t event, Value value) {
  if (value == 0) return;
  column.resize(event);
  column.push_back(value);
}

template <class... Column>
void FillUnlessEmpty(size_t events, Column&... column) {
  (column.resize(column.empty() ? 0 : events), ...);
}

// Renumbers the tags in order of first use.
void NameTags(const Names& names, TraceDetails& details) {
  absl::flat_hash_map<uint32_t, uint32_t> numbers = {{0, 0}};
  for (uint32_t& tag : details.tags) {
    const auto [entry, is_new] = numbers.try_emplace(tag, numbers.size());
    if (is_new) details.tag_names.push_back(names.text(tag));
    tag = entry->second;
  }
}

}  // namespace

absl::StatusOr<uint16_t> TraceAssembler::NumberStream(absl::string_view name) {
  if (name.empty()) return Error(kBadTrace, "the row has no stream");
  const uint16_t number = streams_.try_emplace(name, streams_.size()).first->second;
  if (streams_.size() > limits_.streams) {
    return Error(kBadTrace, "a trace may have at most %d streams", limits_.streams);
  }
  return number;
}

absl::StatusOr<size_t> TraceAssembler::Alloc(uint64_t bytes, absl::string_view stream,
                                             const EventNotes& notes) {
  if (bytes > limits_.live_bytes - live_bytes_) {
    return Error(kBadTrace, "an alloc of %d bytes takes the live total above the limit of %d",
                 bytes, limits_.live_bytes);
  }
  FOREBAY_ASSIGN_OR_RETURN(const uint16_t number, NumberStream(stream));
  ++trace_.allocations;
  live_bytes_ += bytes;
  trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live_bytes_);
  const size_t buffer = trace_.events.size();
  SetCell(trace_.details.addresses, buffer, notes.address);
  SetCell(trace_.details.tags, buffer, notes.tag);
  SetCell(trace_.details.stacks, buffer, notes.stack);
  Append({TraceOp::kAlloc, number, TakeSlot(), bytes}, notes);
  return buffer;
}

void TraceAssembler::Free(size_t buffer, const EventNotes& notes) {
  const TraceEvent alloc = trace_.events[buffer];
  live_bytes_ -= alloc.bytes;
  spare_slots_.push_back(alloc.slot);
  Append({TraceOp::kFree, alloc.stream, alloc.slot, alloc.bytes}, notes);
}

void TraceAssembler::Use(size_t buffer, uint16_t stream, const EventNotes& notes) {
  Append({.op = TraceOp::kUse, .stream = stream, .slot = trace_.events[buffer].slot}, notes);
}

void TraceAssembler::SyncOrStep(TraceOp op, const EventNotes& notes) {
  Append({.op = op}, notes);
  if (op == TraceOp::kStep) step_ends_.push_back(trace_.events.size());
}

void TraceAssembler::NoteReserved(uint64_t bytes) {
  std::vector<TraceDetails::Reserved>& reserved = trace_.details.reserved;
  if (reserved.empty() || reserved.back().bytes != bytes) {
    reserved.push_back(
        {trace_.events.size(), bytes, reserved.empty() ? 0 : reserved.back().overflow_bytes});
  }
}

void TraceAssembler::NoteOverflow(uint64_t bytes) {
  std::vector<TraceDetails::Reserved>& reserved = trace_.details.reserved;
  if (!reserved.empty() && reserved.back().overflow_bytes != bytes) {
    reserved.push_back({trace_.events.size(), reserved.back().bytes, bytes});
  }
}

void TraceAssembler::NoteFailure(TraceDetails::Failure failure) {
  failure.event = trace_.events.size();
  trace_.details.failures.push_back(std::move(failure));
}

absl::StatusOr<Trace> TraceAssembler::Finish(TraceSource source, const Names& names) && {
  if (IsEmpty()) return Error(kBadTrace, "the trace has no alloc row");
  const size_t events = trace_.events.size();
  const size_t steps = step_ends_.size();
  trace_.steps = steps;
  trace_.streams = streams_.size();
  trace_.steady_from = steps >= 3 ? step_ends_[steps - steps / 3 - 1] : events * 2 / 3;

  TraceDetails& details = trace_.details;
  static_cast<TraceSource&>(details) = std::move(source);
  details.live_at_start = std::min(details.live_at_start, events);
  FillUnlessEmpty(events, details.times_ns, details.addresses, details.tags, details.stacks);
  NameTags(names, details);
  FOREBAY_ASSIGN_OR_RETURN(details.frames, names.Frames(limits_));
  return std::move(trace_);
}

void TraceAssembler::Append(const TraceEvent& event, const EventNotes& notes) {
  if (notes.time_ns) {
    if (!first_time_ns_) first_time_ns_ = notes.time_ns;
    if (int64_t elapsed = 0; !__builtin_sub_overflow(*notes.time_ns, *first_time_ns_, &elapsed)) {
      elapsed_ns_ = std::max(elapsed_ns_, elapsed);
    }
  }
  SetCell(trace_.details.times_ns, trace_.events.size(), elapsed_ns_);
  trace_.events.push_back(event);
  trace_.lines.push_back(notes.line);
}

uint32_t TraceAssembler::TakeSlot() {
  if (spare_slots_.empty()) return trace_.slots++;
  const uint32_t slot = spare_slots_.back();
  spare_slots_.pop_back();
  return slot;
}

}  // namespace forebay
