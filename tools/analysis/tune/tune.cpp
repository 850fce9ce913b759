#include "tools/analysis/tune/tune.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "device/address.h"
#include "policies/options.h"
#include "tools/trace/capacity_search.h"

namespace forebay::tune {
namespace {

// The trace up to the failed request that it ends at, and then that request.
std::optional<Trace> UpToFatalRequest(const Trace& trace) {
  if (!EndsAtFailure(trace)) return std::nullopt;
  const TraceDetails::Failure& failure = trace.details.failures.back();
  Trace fatal;
  fatal.events.assign(trace.events.data(), trace.events.data() + failure.event);
  fatal.events.push_back(
      {TraceOp::kAlloc, failure.stream, static_cast<uint32_t>(trace.slots), failure.bytes});
  fatal.lines.resize(fatal.events.size());
  fatal.slots = trace.slots + 1;
  fatal.streams = std::max<size_t>(trace.streams, failure.stream + 1);
  uint64_t live_bytes = 0;
  for (const TraceEvent& event : fatal.events) {
    if (event.op == TraceOp::kAlloc) live_bytes += event.bytes;
    if (event.op == TraceOp::kFree) live_bytes -= event.bytes;
    fatal.peak_live_bytes = std::max(fatal.peak_live_bytes, live_bytes);
  }
  return fatal;
}

std::optional<uint64_t> ChooseCapacity(const Trace& trace, const ReplaySetup& setup) {
  if (setup.capacity_bytes) return setup.capacity_bytes;
  const std::optional<FatalFailure> failure = FindFatalFailure(trace);
  return failure ? failure->device_room_bytes : trace.details.capacity_bytes;
}

class Tuner {
 public:
  Tuner(const Trace& trace, const ReplaySetup& setup, ShowProgress show)
      : trace_(trace),
        setup_(setup),
        show_(show),
        fatal_(UpToFatalRequest(trace)),
        capacity_bytes_(ChooseCapacity(trace, setup).value_or(kUnlimitedCapacity)) {}

  absl::StatusOr<Tuning> Run() && {
    // First, so that the library is the one to object to the user's options.
    FOREBAY_RETURN_IF_ERROR(CheckOptions({}));
    FOREBAY_ASSIGN_OR_RETURN(tuning_.baseline.outcome, Try({}, capacity_bytes_));
    FOREBAY_RETURN_IF_ERROR(ReadBounds());
    tuning_.trials = 1;
    if (tuning_.is_beyond_a_replay()) return std::move(tuning_);
    std::vector<OptionTrial> trials = {tuning_.baseline};
    if (!tuning_.live_data_is_too_large()) FOREBAY_RETURN_IF_ERROR(TryCandidates(trials));
    tuning_.trials = trials.size();
    tuning_.choice = ChooseAmong(trials);
    if (!tuning_.choice) FOREBAY_RETURN_IF_ERROR(FindSmallestDevice());
    if (!tuning_.baseline.outcome.completed()) FOREBAY_RETURN_IF_ERROR(FindOverflow());
    return std::move(tuning_);
  }

 private:
  absl::Status ReadBounds() {
    const std::string text = WithInheritedOptions(setup_.target.options);
    FOREBAY_ASSIGN_OR_RETURN(const Options fixed,
                             ParseOptions(text + "," + setup_.target.overrides));
    tuning_.fixed = SplitOptions(text);
    tuning_.capacity_bytes = ChooseCapacity(trace_, setup_);
    const size_t headroom = BytesOf(fixed.headroom, capacity_bytes_).value_or(0);
    const size_t limit = BytesOf(fixed.limit, capacity_bytes_).value_or(SIZE_MAX);
    tuning_.room_bytes = std::min(SaturatingSub(capacity_bytes_, headroom), limit);
    tuning_.needed_live_bytes = (fatal_ ? *fatal_ : trace_).peak_live_bytes;
    tuning_.failure = FindFatalFailure(trace_);
    return absl::OkStatus();
  }

  // As the user would paste them, and so with the options that the trials leave out.
  absl::Status CheckOptions(const OptionList& added) const {
    const absl::StatusOr<Target> target = Target::Open(SpecOf(added, capacity_bytes_));
    forebay_pool* pool = nullptr;
    const absl::Status status =
        target.ok() ? FromApi(forebay_default_pool(target->device(), &pool)) : target.status();
    return CodeOf(status) == FOREBAY_BAD_OPTION ? status : absl::OkStatus();
  }

  // Less those that conflict with the fixed options, or with the device.
  std::vector<OptionList> Candidates() const {
    std::vector<OptionList> candidates =
        ListCandidates(tuning_.fixed, tuning_.needed_live_bytes, tuning_.room_bytes);
    std::erase_if(candidates, [&](const OptionList& added) { return !CheckOptions(added).ok(); });
    return candidates;
  }

  absl::Status TryCandidates(std::vector<OptionTrial>& trials) {
    const std::vector<OptionList> candidates = Candidates();
    double tried = 0;
    for (const OptionList& added : candidates) {
      show_("trying options", tried++ / static_cast<double>(candidates.size()));
      FOREBAY_ASSIGN_OR_RETURN(ReplayOutcome outcome, Try(added, capacity_bytes_));
      trials.push_back({added, std::move(outcome)});
    }
    return absl::OkStatus();
  }

  // A bisection is dear, so a candidate gets one only if it fits in 1% less than the least so far.
  absl::Status FindSmallestDevice() {
    show_("finding a device that is large enough", std::nullopt);
    const uint64_t least_bytes = std::max(tuning_.needed_live_bytes, capacity_bytes_ + 1);
    const auto bisect = [&](const OptionList& added) -> absl::Status {
      const absl::StatusOr<CapacityFindings> found = FindSmallestCapacity(
          least_bytes, {.count = 0}, [&](uint64_t bytes) { return Try(added, bytes); });
      if (CodeOf(found.status()) == FOREBAY_OUT_OF_MEMORY) return absl::OkStatus();
      if (found.ok() &&
          (!tuning_.smallest || found->smallest_bytes < tuning_.smallest->capacity_bytes)) {
        tuning_.smallest = {found->smallest_bytes, added};
      }
      return found.status();
    };
    FOREBAY_RETURN_IF_ERROR(bisect({}));
    for (const OptionList& added : Candidates()) {
      const uint64_t less_bytes =
          tuning_.smallest ? tuning_.smallest->capacity_bytes / 100 * 99 : 0;
      if (less_bytes < least_bytes) break;
      FOREBAY_ASSIGN_OR_RETURN(const ReplayOutcome outcome, Try(added, less_bytes));
      if (outcome.completed()) FOREBAY_RETURN_IF_ERROR(bisect(added));
    }
    return absl::OkStatus();
  }

  absl::Status FindOverflow() {
    show_("finding how much would overflow", std::nullopt);
    const auto trial = [&](const TargetSpec& spec) -> absl::StatusOr<std::optional<uint64_t>> {
      FOREBAY_ASSIGN_OR_RETURN(const ReplayOutcome outcome, Play(spec));
      if (!outcome.completed()) return std::nullopt;
      return outcome.peak_overflow_bytes;
    };
    FOREBAY_ASSIGN_OR_RETURN(tuning_.overflow,
                             FindOverflowNeed(trace_, SpecOf({}, capacity_bytes_), trial));
    return absl::OkStatus();
  }

  TargetSpec SpecOf(const OptionList& added, uint64_t capacity_bytes) const {
    TargetSpec spec = setup_.target;
    spec.sim.capacity_bytes = capacity_bytes;
    absl::StrAppend(&spec.options, ",", JoinOptions(added));
    return spec;
  }

  absl::StatusOr<ReplayOutcome> Try(const OptionList& added, uint64_t capacity_bytes) const {
    return Play(OnDeviceAlone(SpecOf(added, capacity_bytes)));
  }

  // The figures leave out the fatal request, as those of `forebay replay` do, but for the overflow.
  absl::StatusOr<ReplayOutcome> Play(const TargetSpec& spec) const {
    const auto replay = [&](const Trace& trace) -> absl::StatusOr<ReplayOutcome> {
      FOREBAY_ASSIGN_OR_RETURN(const Target target, Target::Open(spec));
      return Replay(trace, target, setup_.mode);
    };
    if (!fatal_) return replay(trace_);
    FOREBAY_ASSIGN_OR_RETURN(ReplayOutcome with_request, replay(*fatal_));
    if (!with_request.completed()) return with_request;
    FOREBAY_ASSIGN_OR_RETURN(ReplayOutcome whole, replay(trace_));
    whole.peak_overflow_bytes =
        std::max(whole.peak_overflow_bytes, with_request.peak_overflow_bytes);
    return whole;
  }

  const Trace& trace_;
  const ReplaySetup& setup_;
  const ShowProgress show_;
  const std::optional<Trace> fatal_;
  const uint64_t capacity_bytes_;
  Tuning tuning_;
};

}  // namespace

std::string Tuning::Conf(OptionList added) const {
  added.insert(fixed.begin(), fixed.end());
  return JoinOptions(added);
}

absl::StatusOr<Tuning> Tune(const Trace& trace, const ReplaySetup& setup, ShowProgress show) {
  return Tuner(trace, WithBoundsCountedOnce(setup, trace), show).Run();
}

}  // namespace forebay::tune
