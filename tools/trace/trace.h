// An allocation trace, checked and ready to replay.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "forebay/forebay.h"

namespace forebay {

inline constexpr forebay_status kBadTrace = FOREBAY_INVALID_ARGUMENT;

enum class TraceOp : uint8_t { kAlloc, kFree, kUse, kSync, kStep };

// One row. A free repeats its buffer's stream and size.
struct TraceEvent {
  TraceOp op = TraceOp::kStep;
  uint16_t stream = 0;  // numbered in order of first appearance
  uint32_t slot = 0;    // stands for the buffer until it is freed, and is then used again
  uint64_t bytes = 0;

  friend bool operator==(const TraceEvent&, const TraceEvent&) = default;
};

// Where a trace came from, and what had to be assumed to read it.
struct TraceSource {
  std::string format;                    // "PyTorch snapshot"
  std::string line_noun = "line";        // what Trace::lines counts: "event" if there are no lines
  std::string device;                    // the one that was read, if the file names any
  std::vector<std::string> devices;      // all that it has
  std::vector<std::string> assumptions;  // sentences, for the user
  size_t live_at_start = 0;              // so many events stand for what came before the recording
  std::optional<uint64_t> capacity_bytes;
  // What PyTorch held unused for graphs and for MemPools, at the end.
  uint64_t private_pools_idle_bytes = 0;
  bool is_cut = false;  // the run went on, so the trace cannot show that it fits anywhere
};

// What a file says beyond what a replay needs. A vector "by event" is empty if the file has none of
// it. Text is as the file has it: any bytes.
struct TraceDetails : TraceSource {
  // A call stack is its innermost frame. Frame 0 stands for no stack, and is the caller of the
  // outermost ones; any other comes after its caller.
  struct Frame {
    uint32_t caller = 0;
    std::string text;  // "train.py:12 forward"
  };
  // What the program's own allocator held, from just before this event on.
  struct Reserved {
    size_t event = 0;
    uint64_t bytes = 0;
    uint64_t overflow_bytes = 0;  // in host memory, beside those
  };
  // A request that failed, just before this event. It is not among the events.
  struct Failure {
    size_t event = 0;
    uint64_t bytes = 0;
    uint16_t stream = 0;
    uint32_t stack = 0;
    std::optional<uint64_t> device_free_bytes;
    std::string explanation;
  };

  std::vector<int64_t> times_ns;    // by event; from the first, and never falling
  std::vector<uint64_t> addresses;  // by event; an alloc's, in the program's own allocator
  std::vector<uint32_t> tags;       // by event; an alloc's index in `tag_names`
  std::vector<uint32_t> stacks;     // by event; an alloc's index in `frames`
  std::vector<std::string> tag_names{""};
  std::vector<Frame> frames{{}};
  std::vector<Reserved> reserved;
  std::vector<Failure> failures;

  std::optional<uint64_t> PeakReservedBytes() const {
    if (reserved.empty()) return std::nullopt;
    return std::ranges::max(reserved, {}, &Reserved::bytes).bytes;
  }
  // Whether the run had Forebay as its allocator, and Forebay recorded it.
  bool IsForebaysOwn() const {
    return format.starts_with("Forebay") && format.ends_with("recording");
  }
  uint64_t PeakOverflowBytes() const {
    if (reserved.empty()) return 0;
    return std::ranges::max(reserved, {}, &Reserved::overflow_bytes).overflow_bytes;
  }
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
  TraceDetails details;
};

// A trace beyond these is refused, before it can exhaust the host.
struct TraceLimits {
  size_t line_bytes = size_t{64} << 10;
  size_t lines = 50'000'000;                // or events
  uint64_t text_bytes = uint64_t{4} << 30;  // after decompression
  size_t streams = 1024;
  uint64_t live_bytes = uint64_t{1} << 60;
  size_t nesting = 100;
  size_t string_bytes = size_t{64} << 20;
  uint64_t stack_bytes = uint64_t{1} << 30;  // the text of all distinct call stacks
  // Past its first bytes, gzip data may grow only so many times. Rows repeat more than the rest.
  uint64_t freely_expanded_bytes = uint64_t{16} << 20;
  uint64_t freely_expanded_csv_bytes = uint64_t{256} << 20;
  uint64_t expansion = 250;
  // A job whose very first request failed leaves nothing to replay, but something to explain.
  bool allows_failure_alone = false;
};

}  // namespace forebay
