// All that a report knows about a trace.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/analysis/failure.h"
#include "tools/analysis/overflow.h"
#include "tools/analysis/report/devices.h"
#include "tools/analysis/report/diagnosis.h"
#include "tools/analysis/report/growth.h"
#include "tools/analysis/report/history.h"
#include "tools/analysis/report/holders.h"
#include "tools/analysis/report/names.h"
#include "tools/analysis/report/simulation.h"

namespace forebay::report {

struct Findings {
  Findings(const std::string& trace_path, const History& trace_history, const Names& trace_names)
      : path(trace_path), history(trace_history), names(trace_names) {}

  const std::string& path;
  const History& history;
  const Names& names;
  std::string options;               // Forebay's, for the replay
  std::optional<uint64_t> capacity;  // the replay's
  bool capacity_from_file = false;
  std::vector<Moment> map_moments;
  Moment first_map = 0;  // the one that the page opens with
  Simulation simulation;
  // What Forebay reserves on a device without bounds, if the replay ran out and this one did not.
  std::optional<uint64_t> unbounded_bytes;
  std::optional<OverflowNeed> overflow;  // if the replay ran out, and overflow would save it
  bool ignores_place = false;            // the options have place=host, and the replay does not
  Holdings at_peak;
  std::optional<Holdings> at_failure;
  Growth growth;
  Diagnosis diagnosis;
  std::vector<DeviceSummary> devices;  // this one first; empty if there is no other

  bool IsCut() const { return history.trace.details.is_cut; }
  bool RanOnForebay() const { return history.trace.details.IsForebaysOwn(); }
  bool IsBeyondAReplay() const {
    return FindFatalFailure(history.trace).value_or(FatalFailure{}).is_beyond_a_replay;
  }
  uint64_t OwnOverflow() const { return history.trace.details.PeakOverflowBytes(); }
  bool InvolvesOverflow() const {
    return OwnOverflow() > 0 || simulation.peak_overflow_bytes > 0 || overflow;
  }
  // Less than a hundredth of the peak is left to the page's own section.
  bool IsNotable(uint64_t bytes) const { return bytes > 0 && bytes >= at_peak.bytes / 100; }
  bool RisesNotably() const {
    return growth.total && IsNotable(growth.total->bytes + growth.earlier_bytes);
  }
  bool Grows() const {
    return diagnosis.cause == Cause::kGrowth || (growth.in_steps && RisesNotably());
  }
};

}  // namespace forebay::report
