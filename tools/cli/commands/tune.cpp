// forebay tune: recommends the options that suit a trace.
#include "tools/analysis/tune/tune.h"

#include <functional>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "device/address.h"
#include "policies/units.h"
#include "tools/analysis/report/report.h"
#include "tools/analysis/wording.h"
#include "tools/cli/commands/all.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"
#include "tools/cli/trace_input.h"
#include "tools/cli/trace_output.h"

namespace forebay::cli {
namespace {

std::string NameOptions(const tune::Tuning& tuning, const OptionList& added = {}) {
  if (!added.empty()) return JoinOptions(added);
  return tuning.fixed.empty() ? "the defaults" : "your options";
}

std::string TradeTable(const Trace& trace, const tune::Tuning& tuning,
                       const tune::OptionChoice& choice) {
  constexpr char kRow[] = "%c %11s%9s%13s%9s%8s%8s%8s   %s\n";
  std::string text = absl::StrFormat(kRow, ' ', "Reserved", "x live", "Mapping, ms", "steady",
                                     "Waits", "steady", "Calls", "Options");
  const auto add = [&](const tune::OptionTrial& trial) {
    const ReplayOutcome& outcome = trial.outcome;
    absl::StrAppendFormat(&text, kRow, trial.added == choice.best.added ? '*' : ' ',
                          FormatSize(outcome.peak_reserved_bytes),
                          absl::StrFormat("%.4f", OverPeakLive(outcome.peak_reserved_bytes, trace)),
                          absl::StrFormat("%.1f", outcome.total.mapping_ms.value_or(0)),
                          absl::StrFormat("%.1f", outcome.steady.mapping_ms.value_or(0)),
                          Grouped(outcome.total.waits()), Grouped(outcome.steady.waits()),
                          Grouped(outcome.total.memory_calls), NameOptions(tuning, trial.added));
  };
  if (tuning.baseline.outcome.completed()) add(tuning.baseline);
  for (const tune::OptionTrial& trial : choice.unbeaten) {
    if (!trial.added.empty()) add(trial);
  }
  return text;
}

std::string TuneVerdict(const tune::Tuning& tuning, const tune::OptionChoice& choice) {
  const std::string baseline = NameOptions(tuning);
  if (!tuning.baseline.outcome.completed()) {
    return absl::StrCat("It runs out of memory with ", baseline,
                        ", and fits with the row marked *:");
  }
  if (!choice.best.added.empty()) {
    return absl::StrCat("The row marked * beats ", baseline, ", and is clearly worse in nothing:");
  }
  if (tuning.failure) {
    return absl::StrCat("The run failed, but the replay fits. Run the job on Forebay with ",
                        baseline, " alone:");
  }
  return absl::StrCat("Change nothing: ", baseline, " are already best.",
                      choice.unbeaten.size() > 1 ? " Each other row has its price." : "");
}

// It is the recorded run's, whatever device the trials have.
std::string ShortfallRow(const FatalFailure& failure) {
  const std::optional<uint64_t> bytes = failure.shortfall_bytes;
  if (!bytes) return "";
  if (bytes == 0) return Row("Shortfall", "none", "the run had the bytes, but could not use them");
  return Row("Shortfall", FormatSize(*bytes), "at least, since the job was cut short");
}

std::string WhyNothingFits(const Trace& trace, const tune::Tuning& tuning) {
  const char* const at_least = tuning.failure || trace.details.is_cut ? "at least " : "";
  const uint64_t excess = SaturatingSub(tuning.needed_live_bytes, tuning.room_bytes);
  const uint64_t shortfall =
      tuning.failure ? tuning.failure->shortfall_bytes.value_or(excess) : excess;
  std::string text =
      excess > 0
          ? absl::StrFormat(
                "Nothing could fit. The live data alone is %s%s too large: %s, with room for %s.\n",
                at_least, FormatSize(excess), FormatSize(tuning.needed_live_bytes),
                FormatSize(tuning.room_bytes))
          : absl::StrFormat(
                "Nothing fits, though the live data alone would: %s ran out of memory.\n",
                Counted(tuning.trials, "trial"));
  if (excess > 0 && shortfall != excess) {
    text +=
        "That is for the peak of the file and the room in these trials. The shortfall is for the\n"
        "failed request and all the room that the run had.\n";
  }
  if (const auto& smallest = tuning.smallest; smallest && tuning.capacity_bytes) {
    const uint64_t bytes = smallest->capacity_bytes;
    absl::StrAppendFormat(&text,
                          "With %s the device must be %s%s larger: --capacity %d, or %s.\n"
                          "That counts rounding and unusable holes, as well as the live data.\n",
                          NameOptions(tuning, smallest->added), at_least,
                          FormatSize(bytes - *tuning.capacity_bytes), bytes, FormatSize(bytes));
  } else if (const auto& failure = tuning.baseline.outcome.out_of_memory) {
    absl::StrAppend(&text, "With ", NameOptions(tuning), ", on the simulated device:\n",
                    Indented(WithoutFlightHint(failure->explanation)));
  }
  return text;
}

std::string OverflowAdvice(const tune::Tuning& tuning) {
  if (!tuning.overflow) return "";
  return absl::StrCat("\n", absl::StrJoin(tuning.overflow->InWords(), "\n"),
                      "\nWork on overflowed pages is slow.\n\n", Printable(tuning.overflow->Line()),
                      "\n");
}

Json DescribeTrial(const tune::Tuning& tuning, const tune::OptionTrial& trial) {
  Json object = {{"conf", tuning.Conf(trial.added)}, {"completed", trial.outcome.completed()}};
  object.update(DescribeWork(trial.outcome));
  if (const auto& failure = trial.outcome.out_of_memory)
    object["error"] = WithoutFlightHint(failure->explanation);
  return object;
}

class TuneCommand final : public Command {
 public:
  void AddFlags(Flags& flags) override {
    input_.AddFlag(flags);
    AddReplayFlags(flags, setup_);
  }

  absl::Status Prepare(const Invocation& invocation) override {
    input_.TakeOperand(invocation);
    return CheckReplayFlags(invocation.flags, setup_.target);
  }

  absl::StatusOr<Output> Run() override {
    Progress progress;
    FOREBAY_ASSIGN_OR_RETURN(const Trace trace, input_.Load(progress));
    const auto show = std::bind_front(&Progress::Show, &progress);
    FOREBAY_ASSIGN_OR_RETURN(const tune::Tuning tuning, tune::Tune(trace, setup_, show));
    return Output{ToText(trace, tuning), ToJson(trace, tuning), tuning.choice.has_value()};
  }

 private:
  std::string Bounds(const Trace& trace, const tune::Tuning& tuning) const {
    std::string text = Row("Peak live", FormatSize(trace.peak_live_bytes));
    text += RecordedRow(trace);
    if (tuning.failure) {
      text += Row("Failed request", FormatSize(tuning.failure->request_bytes),
                  "it ended the run, and must fit too");
      text += ShortfallRow(*tuning.failure);
    }
    const auto& capacity = tuning.capacity_bytes;
    text += Row("Capacity", capacity ? FormatSize(*capacity) : "unlimited",
                capacity && !setup_.capacity_bytes
                    ? absl::StrCat("from the file: --capacity ", *capacity)
                    : "");
    if (!tuning.fixed.empty())
      text += Row("Your options", "", Printable(JoinOptions(tuning.fixed)));
    return text + IgnoredOptionsNote(setup_.target);
  }

  std::string ToText(const Trace& trace, const tune::Tuning& tuning) const {
    const std::string heading = absl::StrCat(TraceHeading(input_.path(), trace), "\n",
                                             Bounds(trace, tuning), Assumptions(trace), "\n");
    if (tuning.is_beyond_a_replay()) {
      return absl::StrCat(
          heading,
          "The run's named pools had a part in its failure. A replay has one pool, so tuning\n"
          "cannot help. The run's message says what would:\n",
          Indented(Printable(trace.details.failures.back().explanation)));
    }
    if (report::EndsInALeak(trace)) {
      return absl::StrCat(heading,
                          "Blocks piled up until memory ran out, so more room would only put the\n"
                          "failure off. `forebay report` shows which blocks.\n\n",
                          Advice(trace, tuning));
    }
    return heading + Advice(trace, tuning);
  }

  static std::string Advice(const Trace& trace, const tune::Tuning& tuning) {
    if (!tuning.choice) return WhyNothingFits(trace, tuning) + OverflowAdvice(tuning);
    return absl::StrCat(
        TradeTable(trace, tuning, *tuning.choice), "\nThe figures are simulated, in ",
        Counted(tuning.trials, "trial"), ". Chunks cost calls, but no mapping time.\n",
        trace.details.is_cut ? "What follows holds only up to the cut.\n" : "",
        tuning.failure ? "The file ends at the failure, and the job may need more after it.\n" : "",
        tuning.overflow ? OverflowAdvice(tuning) + "\nBut it needs no overflow. " : "",
        TuneVerdict(tuning, *tuning.choice),
        "\n\nFOREBAY_CONF=", Printable(ShellWord(tuning.Conf(tuning.choice->best.added))), "\n");
  }

  Json ToJson(const Trace& trace, const tune::Tuning& tuning) const {
    Json object = {{"version", 1}, {"simulated", true}, {"fits", tuning.choice.has_value()}};
    if ((tuning.choice && trace.details.is_cut) || tuning.is_beyond_a_replay())
      object["fits"] = nullptr;
    object.update(DescribeTrace(input_.path(), trace));
    object["capacity_bytes"] = OrNull(tuning.capacity_bytes);
    object["failed_request_bytes"] = tuning.failure ? Json(tuning.failure->request_bytes) : Json();
    object["shortfall_bytes"] = tuning.failure ? OrNull(tuning.failure->shortfall_bytes) : Json();
    object["trials"] = tuning.trials;
    object["ignored_options"] = HostOptionsOf(setup_.target);
    object["needed_overflow"] = tuning.overflow ? tuning.overflow->ToJson() : Json();
    object["baseline"] = DescribeTrial(tuning, tuning.baseline);
    if (const auto& choice = tuning.choice) {
      object["baseline_is_best"] = choice->best.added.empty();
      object["best"] = DescribeTrial(tuning, choice->best);
      object["unbeaten"] =
          Each(choice->unbeaten, [&](const auto& trial) { return DescribeTrial(tuning, trial); });
    } else {
      object["live_excess_bytes"] = SaturatingSub(tuning.needed_live_bytes, tuning.room_bytes);
      const auto& smallest = tuning.smallest;
      object["smallest_capacity_bytes"] = smallest ? Json(smallest->capacity_bytes) : Json();
      object["smallest_conf"] = smallest ? Json(tuning.Conf(smallest->added)) : Json();
    }
    return object;
  }

  TraceInput input_;
  ReplaySetup setup_;
};

}  // namespace

const CommandInfo kTune = {"tune", kOneTrace,
                           "Search for the options that suit a trace, on a simulated device.",
                           "traces/fsdp-streams.csv.gz --capacity 40GiB", Make<TuneCommand>};

}  // namespace forebay::cli
