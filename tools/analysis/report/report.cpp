#include "tools/analysis/report/report.h"

#include <algorithm>
#include <utility>

#include "tools/analysis/failure.h"
#include "tools/analysis/report/findings.h"
#include "tools/analysis/report/page.h"
#include "tools/analysis/report/page_data.h"
#include "tools/analysis/report/timeline.h"

namespace forebay::report {
namespace {

void ChooseCapacity(const ReplaySetup& setup, Findings& findings) {
  if (!setup.capacity_bytes) {
    findings.capacity = RoomInFile(findings.history);
    findings.capacity_from_file = findings.capacity.has_value();
  } else if (setup.capacity_bytes != kUnlimitedCapacity) {
    findings.capacity = setup.capacity_bytes;
  }
}

// The line must also serve `forebay replay`, which leaves out the failed request.
absl::Status FindOverflow(Findings& findings, const ReplaySetup& setup, ShowProgress show) {
  show("finding how much would overflow", std::nullopt);
  const History& history = findings.history;
  const auto trial = [&](const TargetSpec& spec) -> absl::StatusOr<std::optional<uint64_t>> {
    FOREBAY_ASSIGN_OR_RETURN(const Simulation simulation,
                             Simulate(history, spec, setup.mode, {}, [](double) {}));
    FOREBAY_ASSIGN_OR_RETURN(const Target target, Target::Open(spec));
    FOREBAY_ASSIGN_OR_RETURN(const ReplayOutcome plain, Replay(history.trace, target, setup.mode));
    if (simulation.refusal || !plain.completed()) return std::nullopt;
    return std::max(simulation.peak_overflow_bytes, plain.peak_overflow_bytes);
  };
  TargetSpec spec = setup.target;
  spec.sim.capacity_bytes = findings.capacity.value_or(kUnlimitedCapacity);
  FOREBAY_ASSIGN_OR_RETURN(findings.overflow, FindOverflowNeed(history.trace, spec, trial));
  return absl::OkStatus();
}

absl::Status ReplayInto(Findings& findings, const ReplaySetup& setup, std::optional<Moment> moment,
                        ShowProgress show) {
  const History& history = findings.history;
  const auto simulate = [&](uint64_t capacity_bytes, const std::vector<Moment>& map_moments) {
    TargetSpec spec = PlacedOnDevice(setup.target);
    spec.sim.capacity_bytes = capacity_bytes;
    return Simulate(history, spec, setup.mode, map_moments,
                    [&](double share) { show("replaying", share); });
  };
  const uint64_t capacity_bytes = findings.capacity.value_or(kUnlimitedCapacity);
  findings.map_moments = ChooseMapMoments(history, {moment});
  FOREBAY_ASSIGN_OR_RETURN(findings.simulation, simulate(capacity_bytes, findings.map_moments));
  if (!findings.simulation.refusal) return absl::OkStatus();

  // The map that matters most is of the moment when it ran out, which is known only now.
  findings.map_moments = ChooseMapMoments(history, {moment, findings.simulation.last_moment()});
  FOREBAY_ASSIGN_OR_RETURN(findings.simulation, simulate(capacity_bytes, findings.map_moments));
  if (capacity_bytes >= kUnlimitedCapacity) return absl::OkStatus();
  FOREBAY_ASSIGN_OR_RETURN(const Simulation roomy, simulate(kUnlimitedCapacity, {}));
  if (!roomy.refusal) findings.unbounded_bytes = roomy.peak_reserved_bytes;
  return absl::OkStatus();
}

Moment MostTelling(const History& history, const Simulation& simulation) {
  if (history.failure) return history.failure->event;
  return simulation.refusal ? simulation.last_moment() : history.peak;
}

}  // namespace

absl::StatusOr<Report> MakeReport(const Trace& trace, const Context& context,
                                  const ReplaySetup& given, ShowProgress show) {
  const ReplaySetup setup = WithBoundsCountedOnce(given, trace);
  const History history(trace);
  const Names names(trace.details);
  Findings findings(context.path, history, names);
  findings.options = WithInheritedOptions(setup.target.options);
  findings.ignores_place = std::ranges::count(HostOptionsOf(setup.target), "place=host") > 0;
  ChooseCapacity(setup, findings);
  FOREBAY_RETURN_IF_ERROR(ReplayInto(findings, setup, context.moment, show));
  findings.devices = context.devices;
  findings.at_peak = HoldingsAt(history, names, history.peak);
  if (history.failure) findings.at_failure = HoldingsAt(history, names, history.failure->event);
  findings.first_map = context.moment.value_or(MostTelling(history, findings.simulation));
  findings.growth = FindGrowth(history, names);
  findings.diagnosis = Diagnose(history, findings.growth, findings.simulation, findings.capacity,
                                context.device_bytes);
  // A job that leaked until it failed would fill any overflow too.
  const bool failed_by_leak = history.failure && findings.diagnosis.pattern == Pattern::kLeak;
  if (findings.simulation.refusal && !failed_by_leak && !findings.IsBeyondAReplay()) {
    FOREBAY_RETURN_IF_ERROR(FindOverflow(findings, setup, show));
  }

  const Verdict verdict = PutInWords(findings);
  show("writing", std::nullopt);
  FOREBAY_ASSIGN_OR_RETURN(std::string page, FillPage(PageJson(findings, verdict)));
  return Report{verdict, SummaryJson(findings, verdict), std::move(page)};
}

bool EndsInALeak(const Trace& trace) {
  if (!EndsAtFailure(trace)) return false;
  const History history(trace);
  const Growth growth = FindGrowth(history, Names(trace.details));
  return Diagnose(history, growth, {}, std::nullopt, std::nullopt).pattern == Pattern::kLeak;
}

}  // namespace forebay::report
