// forebay fit: finds the smallest simulated device that a trace runs on.
#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "policies/settings.h"
#include "policies/units.h"
#include "tools/analysis/overflow.h"
#include "tools/cli/commands/all.h"
#include "tools/cli/device_flags.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"
#include "tools/cli/trace_input.h"
#include "tools/cli/trace_output.h"
#include "tools/trace/capacity_search.h"

namespace forebay::cli {
namespace {

struct FitResult {
  Trace trace;
  CapacityFindings findings;
  std::optional<uint64_t> violations;         // in all trials together
  std::vector<std::string> first_violations;  // of the first trial that had any

  void AddViolations(const ReplayOutcome& outcome, uint64_t capacity_bytes) {
    if (!outcome.violations) return;
    violations = violations.value_or(0) + *outcome.violations;
    if (!first_violations.empty()) return;
    for (const std::string& violation : outcome.first_violations) {
      first_violations.push_back(absl::StrCat("with --capacity ", capacity_bytes, ": ", violation));
    }
  }
};

class FitCommand final : public Command {
 public:
  void AddFlags(Flags& flags) override {
    AddDeviceFlag(flags, target_);
    input_.AddFlag(flags);
    AddCheckerFlag(flags, mode_);
    AddReplayFlags(flags, target_, mode_);
    flags.Add(
        {"--sweep", "N", "How many capacities above the smallest to try as well. Default 10."},
        sweep_.count, Integer{0, 10'000});
    flags.Add({"--sweep_percent", "X", "How far above the smallest they reach. Default 10."},
              sweep_.percent, Real{0, 100});
  }

  absl::Status Prepare(const Invocation& invocation) override {
    input_.TakeOperand(invocation);
    FOREBAY_RETURN_IF_ERROR(CheckReplayFlags(invocation.flags, target_));
    if (!target_.simulated()) {
      return Error(FOREBAY_INVALID_ARGUMENT,
                   "fit varies the capacity, so it needs the sim device, not \"%s\"",
                   absl::CHexEscape(target_.device));
    }
    if (invocation.flags.IsGiven("--sweep_percent") && sweep_.count == 0) {
      return Error(FOREBAY_INVALID_ARGUMENT, "--sweep_percent has no meaning with --sweep 0");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Output> Run() override {
    Progress progress;
    FitResult result;
    FOREBAY_ASSIGN_OR_RETURN(result.trace, input_.Load(progress));
    int trials = 0;
    const auto trial = [&](uint64_t capacity_bytes) -> absl::StatusOr<ReplayOutcome> {
      TargetSpec spec = OnDeviceAlone(target_);
      spec.sim.capacity_bytes = capacity_bytes;
      FOREBAY_ASSIGN_OR_RETURN(const Target target, Target::Open(spec));
      const std::string activity =
          absl::StrCat("trial ", ++trials, ", on ", FormatSize(capacity_bytes));
      const auto show = [&](double share) { progress.Show(activity, share); };
      FOREBAY_ASSIGN_OR_RETURN(ReplayOutcome outcome, Replay(result.trace, target, mode_, show));
      result.AddViolations(outcome, capacity_bytes);
      if (auto& failure = outcome.out_of_memory) {
        failure->explanation = WithoutFlightHint(failure->explanation);
      }
      return outcome;
    };
    // A mistake in the options is for the first trial to report.
    const Options options = ParseOptions(WithInheritedOptions(target_.options)).value_or(Options{});
    const uint64_t least_bytes = std::max(result.trace.peak_live_bytes, LeastTotal(options));
    FOREBAY_ASSIGN_OR_RETURN(result.findings, FindSmallestCapacity(least_bytes, sweep_, trial));
    return Output{ToText(result), ToJson(result), result.violations.value_or(0) == 0};
  }

 private:
  static std::string SweepVerdict(const FitResult& result) {
    const CapacityFindings& findings = result.findings;
    if (findings.swept_bytes.empty()) return "No larger capacity was swept.\n";
    std::string text = absl::StrFormat("Larger capacities, up to %s: %d tried, %d failed.\n",
                                       FormatSize(findings.swept_bytes.back()),
                                       findings.swept_bytes.size(), findings.failing_bytes.size());
    for (const uint64_t bytes : findings.failing_bytes) {
      text += Row("Fails on", FormatSize(bytes),
                  absl::StrCat(TimesPeakLive(bytes, result.trace), ", ", bytes, " bytes"));
    }
    return text;
  }

  std::string ToText(const FitResult& result) const {
    const CapacityFindings& findings = result.findings;
    return absl::StrCat(
        TraceHeading(input_.path(), result.trace), "\n",
        Row("Peak live", FormatSize(result.trace.peak_live_bytes)),
        Row("Smallest device", FormatSize(findings.smallest_bytes),
            absl::StrCat(TimesPeakLive(findings.smallest_bytes, result.trace), ", ",
                         findings.smallest_bytes, " bytes")),
        RecordedRow(result.trace), "\nOn that simulated device:\n", WorkTable(findings.at_smallest),
        "\n", SweepVerdict(result), IgnoredOptionsNote(target_),
        CheckerVerdict(result.violations, result.first_violations), Assumptions(result.trace));
  }

  Json ToJson(const FitResult& result) const {
    const CapacityFindings& findings = result.findings;
    Json object = DescribeTrace(input_.path(), result.trace);
    object["smallest_capacity_bytes"] = findings.smallest_bytes;
    object["capacity_ratio"] = Rounded(OverPeakLive(findings.smallest_bytes, result.trace), 1e6);
    object["trials"] = findings.trials;
    object["swept_capacities"] = findings.swept_bytes.size();
    object["failing_capacities_bytes"] = findings.failing_bytes;
    object["at_smallest"] = DescribeWork(findings.at_smallest);
    object["ignored_options"] = HostOptionsOf(target_);
    if (result.violations) {
      object["violations"] = *result.violations;
      object["first_violations"] = result.first_violations;
    }
    return object;
  }

  TraceInput input_;
  TargetSpec target_;
  PlayMode mode_;
  Sweep sweep_;
};

}  // namespace

const CommandInfo kFit = {"fit", kOneTrace,
                          "Find the smallest simulated device that a trace runs on.",
                          "traces/gpt2-train.csv.gz --sweep 50", Make<FitCommand>};

}  // namespace forebay::cli
