// Finds the options that suit a trace, by replaying it under many on simulated devices.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "device/status.h"
#include "tools/analysis/failure.h"
#include "tools/analysis/overflow.h"
#include "tools/analysis/setup.h"
#include "tools/analysis/tune/choice.h"
#include "tools/trace/trace.h"

namespace forebay::tune {

struct SmallestDevice {
  uint64_t capacity_bytes = 0;
  OptionList added;
};

struct Tuning {
  std::optional<uint64_t> capacity_bytes;  // the set-up's, or else the file's; empty for no bound
  OptionList fixed;                        // from FOREBAY_CONF and the set-up

  // The request that the recorded run died of. Options fit only if they serve that one too.
  std::optional<FatalFailure> failure;
  uint64_t needed_live_bytes = 0;  // the peak, with that request
  uint64_t room_bytes = 0;         // what the capacity, `limit` and `headroom` leave

  size_t trials = 0;
  OptionTrial baseline;                    // the fixed options alone
  std::optional<OptionChoice> choice;      // empty if nothing fits
  std::optional<SmallestDevice> smallest;  // if nothing fits, and a larger device would do
  // The trials keep to the device, whatever the fixed options say. This is what the baseline needs
  // of the host, if it does not fit.
  std::optional<OverflowNeed> overflow;

  // Then only the baseline is tried, and nothing is recommended.
  bool is_beyond_a_replay() const { return failure && failure->is_beyond_a_replay; }
  bool live_data_is_too_large() const { return needed_live_bytes > room_bytes; }
  // The value of FOREBAY_CONF that sets these options beside the fixed ones.
  std::string Conf(OptionList added) const;
};

// That nothing fits is a result, not an error.
absl::StatusOr<Tuning> Tune(const Trace& trace, const ReplaySetup& setup, ShowProgress show);

}  // namespace forebay::tune
