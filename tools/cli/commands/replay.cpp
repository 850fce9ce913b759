// forebay replay: plays a trace on a device.
#include "tools/trace/replay.h"

#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "policies/units.h"
#include "tools/analysis/overflow.h"
#include "tools/analysis/wording.h"
#include "tools/cli/commands/all.h"
#include "tools/cli/device_flags.h"
#include "tools/cli/device_summary.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"
#include "tools/cli/trace_input.h"
#include "tools/cli/trace_output.h"

namespace forebay::cli {
namespace {

struct ReplayResult {
  DeviceSummary device;
  Trace trace;
  ReplayOutcome outcome;
  std::optional<double> ns_per_pair;  // a replay that fails is not timed
};

class ReplayCommand final : public Command {
 public:
  void AddFlags(Flags& flags) override {
    AddDeviceFlag(flags, target_);
    plugins_.AddFlag(flags);
    input_.AddFlag(flags);
    flags.Add({"--time", "", "Also measure the time per allocation and free, on a warm cache."},
              time_);
    AddCapacityFlag(flags, target_);
    AddCheckerFlag(flags, mode_);
    AddReplayFlags(flags, target_, mode_);
  }

  absl::Status Prepare(const Invocation& invocation) override {
    input_.TakeOperand(invocation);
    return CheckReplayFlags(invocation.flags, target_);
  }

  absl::StatusOr<Output> Run() override {
    FOREBAY_RETURN_IF_ERROR(plugins_.Load());
    Progress progress;
    ReplayResult result;
    FOREBAY_ASSIGN_OR_RETURN(const Target target, Target::Open(target_));
    FOREBAY_ASSIGN_OR_RETURN(result.device, Summarize(target));
    FOREBAY_ASSIGN_OR_RETURN(result.trace, input_.Load(progress));
    const auto show = [&](double share) { progress.Show("replaying", share); };
    FOREBAY_ASSIGN_OR_RETURN(result.outcome, Replay(result.trace, target, mode_, show));
    if (time_ && result.outcome.completed()) {
      progress.Show("timing");
      FOREBAY_ASSIGN_OR_RETURN(result.ns_per_pair, TimePerPair(result.trace));
    }
    return Output{ToText(result), ToJson(result),
                  result.outcome.completed() && result.outcome.violations.value_or(0) == 0};
  }

 private:
  absl::StatusOr<double> TimePerPair(const Trace& trace) const {
    TargetSpec spec = target_;
    // A real device keeps the options that the first replay gave it.
    if (!spec.simulated()) spec.options.clear();
    FOREBAY_ASSIGN_OR_RETURN(const Target target, Target::Open(spec));
    return TimeReplay(trace, target, mode_.bare_streams);
  }

  static std::string Ending(const ReplayResult& result) {
    const std::optional<OutOfMemory>& failure = result.outcome.out_of_memory;
    if (!failure && result.trace.details.is_cut) {
      return "Played up to the cut. Whether the whole job would run out of memory is not known.\n";
    }
    if (!failure) return "Completed.\n";
    const std::string where =
        failure->line ? absl::StrFormat("at %s %d, after %s", result.trace.details.line_noun,
                                        *failure->line, Counted(result.outcome.rows_played, "row"))
                      : "before the first row";
    return absl::StrCat("Out of memory ", where, ":\n",
                        Indented(WithoutFlightHint(failure->explanation)));
  }

  std::string ToText(const ReplayResult& result) const {
    const ReplayOutcome& outcome = result.outcome;
    std::string text = TraceHeading(input_.path(), result.trace) + result.device.Heading() + "\n";
    text += Row("Peak live", FormatSize(result.trace.peak_live_bytes),
                outcome.completed() ? "" : "of the whole trace");
    text += Row("Peak reserved", FormatSize(outcome.peak_reserved_bytes),
                outcome.completed() ? TimesPeakLive(outcome.peak_reserved_bytes, result.trace)
                                    : "until it failed");
    if (!HostOptionsOf(target_).empty()) {
      text += Row("Peak overflow", FormatSize(outcome.peak_overflow_bytes), "in host memory");
      text += Row("Steady overflow", FormatSize(outcome.steady_overflow_bytes),
                  "the most in the steady state");
    }
    text += RecordedRow(result.trace);
    if (result.ns_per_pair) {
      text += Row("Time per pair", absl::StrFormat("%.1f ns", *result.ns_per_pair),
                  "one allocation and its free, on a warm cache");
    }
    if (outcome.wall_ms) text += Row("Wall time", absl::StrFormat("%.1f ms", *outcome.wall_ms));
    return absl::StrCat(text, "\n", WorkTable(outcome), "\n", Ending(result),
                        CheckerVerdict(outcome.violations, outcome.first_violations),
                        Assumptions(result.trace));
  }

  Json ToJson(const ReplayResult& result) const {
    const ReplayOutcome& outcome = result.outcome;
    Json object = {{"completed", outcome.completed()},
                   {"device", result.device.name},
                   {"capacity_bytes", result.device.total_bytes}};
    object.update(DescribeTrace(input_.path(), result.trace));
    object.update(DescribeWork(outcome));
    object["peak_overflow_bytes"] = outcome.peak_overflow_bytes;
    object["steady_overflow_bytes"] = outcome.steady_overflow_bytes;
    object["rows_played"] = outcome.rows_played;
    if (const auto& failure = outcome.out_of_memory) {
      object["failed_line"] = OrNull(failure->line);
      object["error"] = WithoutFlightHint(failure->explanation);
    }
    if (outcome.wall_ms) object["wall_ms"] = Rounded(outcome.wall_ms);
    if (outcome.violations) {
      object["violations"] = *outcome.violations;
      object["first_violations"] = outcome.first_violations;
    }
    if (time_) object["ns_per_pair"] = Rounded(result.ns_per_pair, 10);
    return object;
  }

  TraceInput input_;
  Plugins plugins_;
  TargetSpec target_;
  PlayMode mode_;
  bool time_ = false;
};

}  // namespace

const CommandInfo kReplay = {
    "replay", kOneTrace, "Play a trace, and report its memory and driver work.",
    "traces/gpt2-train.csv.gz --capacity 48GiB --check", Make<ReplayCommand>};

}  // namespace forebay::cli
