// Lays out a Trace from events that are known to make sense.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "device/status.h"
#include "tools/trace/names.h"
#include "tools/trace/trace.h"

namespace forebay {

// What a file says of an event beyond what a replay needs. The last three are an alloc's.
struct EventNotes {
  uint32_t line = 0;
  std::optional<int64_t> time_ns{};  // on any clock; without one, that of the event before
  uint64_t address = 0;
  uint32_t tag = 0;    // from Names::NumberText
  uint32_t stack = 0;  // from Names::NumberFrame
};

// A buffer is known by the index of its alloc event.
class TraceAssembler {
 public:
  explicit TraceAssembler(const TraceLimits& limits) : limits_(limits) {}

  absl::StatusOr<uint16_t> NumberStream(absl::string_view name);

  absl::StatusOr<size_t> Alloc(uint64_t bytes, absl::string_view stream, const EventNotes& notes);
  void Free(size_t buffer, const EventNotes& notes);
  void Use(size_t buffer, uint16_t stream, const EventNotes& notes);
  void SyncOrStep(TraceOp op, const EventNotes& notes);
  void NoteReserved(uint64_t bytes);
  // Left out until the reserved bytes are known.
  void NoteOverflow(uint64_t bytes);
  void NoteFailure(TraceDetails::Failure failure);

  const Trace& so_far() const { return trace_; }
  bool IsEmpty() const {
    return trace_.allocations == 0 &&
           (!limits_.allows_failure_alone || trace_.details.failures.empty());
  }

  absl::StatusOr<Trace> Finish(TraceSource source, const Names& names) &&;

 private:
  void Append(const TraceEvent& event, const EventNotes& notes);
  uint32_t TakeSlot();

  TraceLimits limits_;
  Trace trace_;
  absl::flat_hash_map<std::string, uint16_t> streams_;
  std::vector<uint32_t> spare_slots_;
  std::vector<size_t> step_ends_;
  uint64_t live_bytes_ = 0;
  std::optional<int64_t> first_time_ns_;
  int64_t elapsed_ns_ = 0;
};

}  // namespace forebay
