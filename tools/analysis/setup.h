// What every analysis is given beside its trace.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "forebay/sim.h"
#include "tools/trace/player.h"
#include "tools/trace/target.h"
#include "tools/trace/trace.h"

namespace forebay {

// The memory of a simulated device that is meant to set no bound.
inline constexpr uint64_t kUnlimitedCapacity =
    forebay_sim_config FOREBAY_SIM_DEFAULTS.capacity_bytes;

// How to replay the trace. The device is simulated, and the analysis sets its capacity.
struct ReplaySetup {
  TargetSpec target;
  PlayMode mode;
  std::optional<uint64_t> capacity_bytes;  // empty for what the trace's file says
};

// In Forebay's own recording, the capacity is what the run's options left of the device. The job's
// shell still has those in FOREBAY_CONF, and a replay at that capacity must not take them off
// again.
ReplaySetup WithBoundsCountedOnce(ReplaySetup setup, const Trace& trace);

// Told what is going on, and the share of it that is done if that is known.
using ShowProgress =
    absl::FunctionRef<void(const std::string& activity, std::optional<double> share)>;

}  // namespace forebay
