// What the analyses do about host memory.
//
// With host pages a trace runs on a device of any size, which would make nonsense of the smallest
// device and of the memory that an option saves. So those are found on the device alone, and how
// much overflow a job needs is a question of its own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "device/status.h"
#include "tools/analysis/failure.h"
#include "tools/analysis/json.h"
#include "tools/trace/target.h"
#include "tools/trace/trace.h"

namespace forebay {

// The same options, less `place=host`; and less `overflow` too.
TargetSpec PlacedOnDevice(TargetSpec spec);
TargetSpec OnDeviceAlone(TargetSpec spec);

// Which of "overflow" and "place=host" the options in force set. None if they are malformed.
std::vector<std::string> HostOptionsOf(const TargetSpec& spec);

struct OverflowNeed {
  uint64_t bytes = 0;
  std::string conf;  // the value of FOREBAY_CONF that allows enough, beside the other options
  bool is_lower_bound = false;  // the job would have gone on past the end of the trace

  // What it would have done, in sentences that lead up to the line.
  std::vector<std::string> InWords() const;
  std::string Line() const;
  Json ToJson() const;
};

// Plays a job on a new device. It gives the peak of overflow, or nothing if memory ran out.
using OverflowTrial = absl::FunctionRef<absl::StatusOr<std::optional<uint64_t>>(const TargetSpec&)>;

// Nothing if the job needs no overflow, or cannot be saved by it: because of its other options, its
// kind of memory, or its size.
absl::StatusOr<std::optional<OverflowNeed>> FindOverflowNeed(const Trace& trace,
                                                             const TargetSpec& spec,
                                                             OverflowTrial trial);

}  // namespace forebay
