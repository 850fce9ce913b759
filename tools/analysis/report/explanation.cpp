#include "tools/analysis/report/explanation.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "policies/units.h"
#include "tools/analysis/message.h"
#include "tools/analysis/wording.h"

namespace forebay::report {
namespace {

using absl::StrCat;
using absl::StrFormat;

std::string StepsInWords(const Growth& growth, size_t skipped = 0) {
  const std::string some =
      skipped > 0 ? StrCat("the last ", Grouped(growth.steps - skipped), " of ") : "";
  switch (growth.source) {
    case Steps::Source::kMarks:
      return some + Counted(growth.steps, "step");
    case Steps::Source::kPeriod:
      return StrCat(some, Counted(growth.steps, "repeat"), " of the same allocations");
    default:
      return "what look like many steps";
  }
}

void ExplainRise(const Growth& growth, std::vector<std::string>& text) {
  const Rise& rise = *growth.total;
  const std::string risen = FormatSize(rise.bytes);
  if (!growth.in_steps) {
    text.push_back(StrCat("Live memory rose steadily, by ", risen,
                          ". That is normal within one forward pass or while a model loads, and a "
                          "leak if the file spans many steps. It marks none there."));
    return;
  }
  const std::string steps = StepsInWords(growth, growth.steps_before_rise);
  if (!growth.is_leak) {
    text.push_back(StrFormat(
        "Over %s, the need rose by %s%s. That is no pile of old blocks: they are freed, and larger "
        "ones take their place, as when a sequence or a KV cache gets longer.",
        steps, risen,
        rise.step_bytes > 0 ? StrCat(", or about ", FormatSize(rise.step_bytes), " a step") : ""));
    return;
  }
  const bool is_marked = growth.source == Steps::Source::kMarks;
  text.push_back(StrFormat("Over %s, the job %s %s, in blocks that it did not free.", steps,
                           is_marked ? "leaked" : "kept",
                           rise.step_bytes > 0 ? StrCat("about ", FormatSize(rise.step_bytes),
                                                        is_marked ? " a step" : " each time")
                                               : risen));
  if (rise.step_bytes > 0) text.push_back(StrCat("That comes to at least ", risen, "."));
  if (growth.earlier_bytes > 0) {
    text.push_back(StrCat("Blocks like those that are older than the file hold another ",
                          FormatSize(growth.earlier_bytes), "."));
  }
  if (is_marked) return;
  text.emplace_back(
      "No step is marked there, so the file cannot tell a leak from data that is being loaded, "
      "results that are gathered for later, or requests that are in progress together.");
}

// For live data that fills the room.
std::string CompareWithRoom(const Findings& findings) {
  const Diagnosis& facts = findings.diagnosis;
  const std::string needed = FormatSize(facts.needed_bytes);
  const std::string room = FormatSize(facts.room_bytes);
  if (facts.room_bytes > 0 && facts.needed_bytes > facts.room_bytes) {
    return StrFormat(
        "The job needs %s at once, and there is room for %s. No allocator can fit that%s.",
        needed == room ? "just over " + room : needed, room,
        findings.InvolvesOverflow() ? " on the device" : "");
  }
  if (facts.lost_bytes > 0)
    return StrFormat("The job needed %s, and the room had shrunk to %s.", needed, room);
  if (!facts.shortfall_bytes) return StrCat("With it, ", needed, " would have been live.");
  return StrFormat(
      "The job needed %s of %s. The rest was in pieces that could not serve the request, but the "
      "need was still rising, so they would %s have put the failure off.",
      needed, room, facts.cause == Cause::kGrowth ? "only" : "probably only");
}

std::string NameTheLimit(const History& history) {
  return history.failure->explanation.empty() ? "The device had enough, so a limit on the process "
                                                "or its pool probably refused the request."
                                              : "One of Forebay's options refused the request.";
}

std::string Explain(const Findings& findings) {
  const Diagnosis& facts = findings.diagnosis;
  const std::string needed = FormatSize(facts.needed_bytes);
  const std::string room = FormatSize(facts.room_bytes);
  const std::string unused = StrFormat("The job needed %s of %s. The allocator held %s unused",
                                       needed, room, FormatSize(facts.cached_bytes));
  switch (facts.cause) {
    case Cause::kNone:
      if (findings.IsCut())
        return "That is not known. No request failed before the recording was cut.";
      return facts.room_bytes > 0
                 ? StrFormat("The file records no failed request, and its %s fits in %s.", needed,
                             room)
                 : "The file records no failed request, and does not say how large the device is.";
    case Cause::kUnknown:
      if (facts.room_bytes > 0) return StrFormat("The job needed %s of %s.", needed, room);
      return StrFormat(
          "With it, %s would have been live. The file does not say how much there was.", needed);
    case Cause::kLiveData:
    case Cause::kGrowth:
    case Cause::kOutside:
      return CompareWithRoom(findings);
    case Cause::kFragmentation:
      return unused + ", but in no piece that could serve the request.";
    case Cause::kStreams:
      return StrCat(unused, ", of which up to ", FormatSize(facts.other_stream_bytes),
                    " was freed on other streams, and probably kept for them.");
    case Cause::kPools:
      return unused + ", but kept it for graphs or other pools, which do not lend it.";
    case Cause::kLimit:
      return NameTheLimit(findings.history);
    case Cause::kReplay:
      return StrFormat("Live data peaks at %s%s. %s", needed,
                       facts.room_bytes > 0 ? ", which fits in " + room : "",
                       CauseIn(*findings.simulation.refusal));
  }
  return "";
}

void DescribeOthers(const Findings& findings, std::vector<std::string>& text) {
  const Diagnosis& facts = findings.diagnosis;
  const TraceDetails::Failure* failure = findings.history.failure;
  if (failure == nullptr || facts.outside_bytes == 0 || facts.cause == Cause::kLimit) return;
  if (facts.lost_bytes > 0) {
    text.push_back(StrCat("The job had fitted more before, so something else took at least ",
                          FormatSize(facts.lost_bytes), " while it ran."));
    if (!facts.outside_bytes) return;
  }
  if (facts.outside_bytes) {
    // Under an option's bound, the room and what others hold do not add up to the device.
    const std::string of_device =
        failure->explanation.empty()
            ? StrCat("the device's ", FormatSize(*facts.outside_bytes + facts.room_bytes))
            : "the device";
    text.push_back(StrFormat("Other processes, libraries and the driver held %s of %s.",
                             FormatSize(*facts.outside_bytes), of_device));
  } else if (findings.capacity > facts.room_bytes) {
    text.push_back(StrFormat(
        "If its device had the %s that you gave, %s was held outside the allocator.",
        FormatSize(*findings.capacity), FormatSize(*findings.capacity - facts.room_bytes)));
  } else if (facts.cause == Cause::kLiveData && facts.pattern != Pattern::kOneRequest) {
    text.push_back(StrCat("The file does not give the device's size. If that is well above ",
                          FormatSize(facts.room_bytes),
                          ", other processes or libraries held the rest, and are the cause: "
                          "--device_size gives it."));
  }
}

// What the steps before the failure say, where they did not grow.
void DescribeEarlierSteps(const Findings& findings, std::vector<std::string>& text) {
  const History& history = findings.history;
  const Growth& growth = findings.growth;
  if (history.failure == nullptr || findings.diagnosis.cause != Cause::kLiveData) return;
  if (growth.follows_first_step) {
    text.push_back(
        StrCat("The first step fitted in ", FormatSize(growth.step_peak_bytes),
               ". The second also has what the first left, such as the optimizer's state."));
  } else if (growth.step_peak_bytes > 0 && growth.in_steps) {
    text.push_back(StrFormat("Before that, it needed no more than %s in %s.",
                             FormatSize(growth.step_peak_bytes), StepsInWords(growth)));
  } else if (history.start == 0 && history.step_ends.empty()) {
    text.emplace_back("The file shows no finished step, so the job may never have fitted.");
  }
  if (growth.rerun_bytes > std::max(findings.diagnosis.room_bytes, growth.step_peak_bytes)) {
    text.push_back(StrCat("The last of them left more behind, beside which a step like it needs ",
                          FormatSize(growth.rerun_bytes), "."));
  }
  if (growth.in_steps && findings.IsNotable(growth.settled_bytes)) {
    text.push_back(StrCat("Kept blocks rose by ", FormatSize(growth.settled_bytes),
                          " and then stopped, as in a cache that is full."));
  }
  if (history.start > 0 && (!growth.in_steps || growth.steps < 2)) {
    text.emplace_back("The file has too little of the run's history to rule out a leak.");
  }
}

}  // namespace

Answer WhyItRanOut(const Findings& findings) {
  const History& history = findings.history;
  const Diagnosis& facts = findings.diagnosis;
  const bool survived =
      !history.failure && (findings.OwnOverflow() > 0 || !findings.simulation.refusal);
  const char* const why = survived ? "Why it overflowed" : "Why it ran out";
  Answer answer{"why", facts.cause == Cause::kNone ? "Whether it ran out" : why, {}};
  std::vector<std::string>& text = answer.sentences;
  if (facts.cause == Cause::kGrowth) ExplainRise(findings.growth, text);
  if (const TraceDetails::Failure* failure = history.failure) {
    // What the device had left is beside the point if a pool's own limit refused the request.
    const bool pool_refused =
        BlamesTheLimit(failure->explanation) && failure->device_free_bytes >= failure->bytes;
    const std::optional<uint64_t> free = pool_refused ? std::nullopt : failure->device_free_bytes;
    // Forebay's own recordings give what was left under its options.
    const char* const where =
        failure->explanation.empty() ? " free on the device." : " more to be had.";
    text.push_back(StrCat("A request for ", FormatSize(failure->bytes), " failed",
                          free ? StrCat(", with ", FormatSize(*free), where) : "."));
    if (!history.blocks.empty() && history.blocks.back().born > failure->event)
      text.emplace_back("The program went on after it.");
    answer.verbatim = failure->explanation;
  }
  text.push_back(Explain(findings));
  if (facts.cause == Cause::kGrowth && facts.met_a_limit) text.push_back(NameTheLimit(history));
  if (facts.shortfall_bytes > 0) {
    text.push_back(StrCat("The shortfall is at least ", FormatSize(*facts.shortfall_bytes),
                          ", and later requests may have needed more."));
  }
  if (facts.elsewhere_bytes > 0) {
    text.push_back(StrCat("That leaves out ", FormatSize(facts.elsewhere_bytes),
                          " in pools that were asleep or on the host. The chart counts those as "
                          "live, and the replay keeps them on the device."));
  }
  if (facts.cause == Cause::kNone && history.PeakReserved() > facts.needed_bytes) {
    text.push_back(StrCat("Its allocator reserved ",
                          FormatSize(*history.PeakReserved() - facts.needed_bytes),
                          " beyond the live peak. No other could save more than that."));
  }
  DescribeEarlierSteps(findings, text);
  DescribeOthers(findings, text);
  if (facts.cause != Cause::kGrowth && findings.RisesNotably()) ExplainRise(findings.growth, text);
  return answer;
}

}  // namespace forebay::report
