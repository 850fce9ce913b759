// What the commands that take a trace have in common: which trace, and how to replay it.
#pragma once

#include <string>

#include "device/status.h"
#include "tools/analysis/setup.h"
#include "tools/cli/command.h"
#include "tools/cli/flags.h"
#include "tools/cli/progress.h"
#include "tools/trace/trace.h"

namespace forebay::cli {

inline constexpr Operands kOneTrace = {
    1, " TRACE", "a trace file", "one trace",
    "TRACE is a Forebay trace, a PyTorch snapshot or profile, an RMM log or a minimalloc file,\n"
    "plain or gzipped, or - for standard input.\n"};

std::string TracePath(const std::string& operand);
absl::StatusOr<Trace> LoadTrace(const std::string& path, const std::string& device,
                                Progress& progress, const TraceLimits& limits = {});

// The file that the operand names, and the device in it that --trace_device does.
class TraceInput {
 public:
  void AddFlag(Flags& flags);
  void TakeOperand(const Invocation& invocation);
  absl::StatusOr<Trace> Load(Progress& progress) const;
  const std::string& path() const { return path_; }
  const std::string& device() const { return device_; }

 private:
  std::string path_;
  std::string device_;
};

// --bare_streams, the simulated device's behaviour, and the allocator's options.
void AddReplayFlags(Flags& flags, TargetSpec& target, PlayMode& mode);
// The same for an analysis, with a --capacity that overrides the file's.
void AddReplayFlags(Flags& flags, ReplaySetup& setup);
void AddCheckerFlag(Flags& flags, PlayMode& mode);

absl::Status CheckReplayFlags(const Flags& flags, const TargetSpec& target);

}  // namespace forebay::cli
