// What the rows of a trace mean, whatever file they came from.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "device/status.h"
#include "trace/trace.h"

namespace forebay {

inline constexpr forebay_status kBadTrace = FOREBAY_INVALID_ARGUMENT;

// A row with the cells that it has. Ids and streams are compared as text; empty means absent.
struct TraceRow {
  TraceOp op = TraceOp::kStep;
  std::string id;
  std::optional<uint64_t> bytes;
  std::string stream;
  uint32_t line = 0;
};

// Refuses rows that no program could have produced. Errors are FOREBAY_INVALID_ARGUMENT.
class TraceBuilder {
 public:
  explicit TraceBuilder(const TraceLimits& limits) : limits_(limits) {}

  absl::Status Add(const TraceRow& row);
  absl::StatusOr<Trace> Finish() &&;

 private:
  absl::StatusOr<TraceEvent> Interpret(const TraceRow& row);
  absl::StatusOr<TraceEvent> Alloc(const TraceRow& row);
  absl::StatusOr<TraceEvent> FreeOrUse(const TraceRow& row);
  absl::StatusOr<uint16_t> NumberStream(const std::string& name);
  uint32_t TakeSlot();

  TraceLimits limits_;
  Trace trace_;
  absl::flat_hash_map<std::string, size_t> live_;  // id to the index of its alloc event
  absl::flat_hash_map<std::string, uint16_t> streams_;
  std::vector<uint32_t> spare_slots_;
  std::vector<size_t> step_ends_;
  uint64_t live_bytes_ = 0;
};

}  // namespace forebay
