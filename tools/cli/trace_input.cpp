#include "tools/cli/trace_input.h"

#include "policies/units.h"
#include "tools/cli/device_flags.h"
#include "tools/cli/option_flags.h"
#include "tools/trace/reader.h"

namespace forebay::cli {

std::string TracePath(const std::string& operand) {
  return operand == "-" ? "/dev/stdin" : operand;
}

absl::StatusOr<Trace> LoadTrace(const std::string& path, const std::string& device,
                                Progress& progress, const TraceLimits& limits) {
  const auto show = [&](uint64_t bytes) { progress.Show("reading, at " + FormatSize(bytes)); };
  return ReadTrace(path, {.device = device, .limits = limits, .progress = show});
}

void TraceInput::AddFlag(Flags& flags) {
  flags.Add({"--trace_device", "N",
             "The device to read, of several. Default: one that ran out, or else the first."},
            device_);
}

void TraceInput::TakeOperand(const Invocation& invocation) {
  path_ = TracePath(invocation.operands.front());
}

absl::StatusOr<Trace> TraceInput::Load(Progress& progress) const {
  return LoadTrace(path_, device_, progress);
}

void AddReplayFlags(Flags& flags, TargetSpec& target, PlayMode& mode) {
  flags.Add({"--bare_streams", "", "Leave streams unregistered, which is safe and slower."},
            mode.bare_streams);
  flags.Add({"--lag", "N", "Rows from queueing work or an event to its completion. Default 64.",
             kSimFlags},
            target.sim.lag, kTickRange);
  flags.Add({"--jitter", "N", "Up to this many further rows, at random.", kSimFlags},
            target.sim.jitter, kTickRange);
  flags.Add({"--seed", "N", "Seeds --jitter.", kSimFlags}, target.sim.seed, kSeedRange);
  flags.Add({"--price_scale", "X", "Multiplies the modelled price of each virtual-memory call.",
             kSimFlags},
            target.sim.price_scale, Real{0, 1'000'000});
  AddVirtualMemoryFlag(flags, target);
  AddOptionFlags(flags, target.options);
}

void AddReplayFlags(Flags& flags, ReplaySetup& setup) {
  flags.Add(
      {"--capacity", "SIZE", "The device's memory. Default: the file's, or unlimited.", kSimFlags},
      setup.capacity_bytes, ParseCapacity);
  AddReplayFlags(flags, setup.target, setup.mode);
}

void AddCheckerFlag(Flags& flags, PlayMode& mode) {
  flags.Add(
      {"--check", "",
       "Run under the checker, which finds overlaps, early reuse and early unmapping.", kSimFlags},
      mode.check);
}

absl::Status CheckReplayFlags(const Flags& flags, const TargetSpec& target) {
  FOREBAY_RETURN_IF_ERROR(CheckSimFlags(flags, target));
  if (flags.IsGiven("--seed") && !flags.IsGiven("--jitter")) {
    return Error(FOREBAY_INVALID_ARGUMENT, "--seed needs --jitter");
  }
  return absl::OkStatus();
}

}  // namespace forebay::cli
