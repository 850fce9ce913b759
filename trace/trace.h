// An allocation trace, checked and ready to replay.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace forebay {

enum class TraceOp : uint8_t { kAlloc, kFree, kUse, kSync, kStep };

// One row. A free repeats its buffer's stream and size.
struct TraceEvent {
  TraceOp op = TraceOp::kStep;
  uint16_t stream = 0;  // numbered in order of first appearance
  uint32_t slot = 0;    // stands for the buffer until it is freed, and is then used again
  uint64_t bytes = 0;

  friend bool operator==(const TraceEvent&, const TraceEvent&) = default;
};

struct Trace {
  std::vector<TraceEvent> events;
  std::vector<uint32_t> lines;  // where each event is in the file, from 1
  size_t slots = 0;
  size_t streams = 0;
  size_t allocations = 0;
  size_t steps = 0;
  uint64_t peak_live_bytes = 0;
  // The first event of the last third of the steps; with under three steps, of the events.
  size_t steady_from = 0;
};

// A trace beyond these is refused, before it can exhaust the host.
struct TraceLimits {
  size_t line_bytes = size_t{64} << 10;
  size_t lines = 50'000'000;
  uint64_t text_bytes = uint64_t{4} << 30;  // after decompression
  size_t streams = 1024;
  uint64_t live_bytes = uint64_t{1} << 60;
};

}  // namespace forebay
