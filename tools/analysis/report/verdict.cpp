#include "tools/analysis/report/verdict.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "policies/units.h"
#include "tools/analysis/message.h"
#include "tools/analysis/report/advice.h"
#include "tools/analysis/report/explanation.h"
#include "tools/analysis/wording.h"

namespace forebay::report {
namespace {

using absl::StrCat;
using absl::StrFormat;
using Sentences = std::vector<std::string>;

std::string Share(uint64_t part, uint64_t whole) {
  return StrFormat("%s (%.0f%%)", FormatSize(part),
                   100 * static_cast<double>(part) / static_cast<double>(whole));
}

Answer WhatHeld(const Findings& findings) {
  constexpr size_t kMostNamed = 2;
  const History& history = findings.history;
  const Holdings& held = findings.at_failure ? *findings.at_failure : findings.at_peak;
  const char* when = history.start == history.end ? "When the file was saved" : "At the peak";
  Sentences text = {StrFormat("%s, %s was live in %s.",
                              findings.at_failure ? "When the request failed" : when,
                              FormatSize(held.bytes), Counted(held.blocks, "block"))};
  for (const auto& [holders, link] :
       {std::pair{&held.tags, " is tagged "}, std::pair{&held.sites, " comes from "}}) {
    for (const Holder& holder : *holders) {
      if (holder.name.empty() || holder.bytes < held.bytes / 20 || text.size() > kMostNamed)
        continue;
      text.push_back(StrCat(Share(holder.bytes, held.bytes), link, holder.name, "."));
    }
  }
  if (text.size() == 1 && !held.sizes.empty()) {
    const Holder& size = held.sizes.front();
    text.push_back(StrFormat("The file names no %sholders. By size, the most is %s, in %s of %s.",
                             held.tags.empty() && held.sites.empty() ? "" : "large ",
                             Share(size.bytes, held.bytes), Counted(size.blocks, "block"),
                             size.name));
  }
  if (held.earlier_bytes > 0 && history.start < history.end) {
    text.push_back(StrCat(Share(held.earlier_bytes, held.bytes),
                          " was allocated before the recording began."));
  } else if (held.lasting_bytes > 0 && held.lasting_bytes < held.bytes) {
    text.push_back(StrCat(Share(held.lasting_bytes, held.bytes), " stays to the end of the file."));
  }
  return {"held", "What held the memory", text};
}

Answer WhetherForebayFits(const Findings& findings) {
  const Simulation& simulation = findings.simulation;
  const std::string reserved = FormatSize(simulation.peak_reserved_bytes);
  Answer answer{"fit", "Whether Forebay would fit it", {}};
  Sentences& text = answer.sentences;
  const std::string device = findings.capacity ? FormatSize(*findings.capacity) : "unlimited size";
  if (simulation.refusal) {
    text.push_back(StrFormat("No. On a simulated device of %s, it runs out after %s.", device,
                             Counted(simulation.last_moment(), "event")));
    if (findings.unbounded_bytes) {
      text.push_back(
          StrCat("With room to spare it reserves ", FormatSize(*findings.unbounded_bytes), "."));
    }
    if (findings.history.failure &&
        findings.diagnosis.needed_bytes <= findings.capacity.value_or(UINT64_MAX)) {
      text.push_back(CauseIn(*simulation.refusal));
    }
  } else if (findings.IsCut()) {
    text.push_back(
        StrFormat("That is not known. A simulated replay reserves %s up to the cut, and the job "
                  "may have needed more after it.",
                  reserved));
  } else if (simulation.peak_overflow_bytes > 0) {
    text.push_back(StrFormat(
        "Only with overflow. On a simulated device of %s, it serves every request%s, with at most "
        "%s reserved and %s in host memory.",
        device, findings.history.failure ? ", the failed one too" : "", reserved,
        FormatSize(simulation.peak_overflow_bytes)));
  } else if (findings.diagnosis.WouldFailLater() && findings.capacity_from_file) {
    text.push_back(
        StrFormat("Probably not. On a simulated device of %s it serves the failed request, with %s "
                  "reserved, but the job would have gone on to need more.",
                  device, reserved));
  } else if (findings.diagnosis.pattern == Pattern::kLeak && findings.history.failure) {
    text.push_back(StrFormat(
        "Not for long. A simulated replay reserves %s, and the leak would go on.", reserved));
  } else if (findings.capacity) {
    text.push_back(
        StrFormat("Yes, as far as the file goes. On a simulated device of %s, it serves "
                  "every request%s and reserves at most %s.",
                  device, findings.history.failure ? ", the failed one too," : "", reserved));
  } else {
    text.push_back(
        StrFormat("Yes, given %s: that is the most it reserves in a simulated replay.", reserved));
  }
  if (const std::optional<uint64_t> own = findings.history.PeakReserved()) {
    text.push_back(StrCat("The program's own allocator reserved up to ", FormatSize(*own), "."));
  }
  if (findings.history.start == findings.history.end) {
    text.emplace_back(
        "The file has no history, so the replay meets none of the run's fragmentation.");
  }
  return answer;
}

// The run has already shown whether Forebay fits it. A replay tells of other devices and options.
Answer WhatAReplayShows(const Findings& findings) {
  const Simulation& simulation = findings.simulation;
  const std::string device = findings.capacity ? FormatSize(*findings.capacity) : "unlimited size";
  const std::string reserved = FormatSize(simulation.peak_reserved_bytes);
  Sentences text;
  if (simulation.refusal) {
    text.push_back(StrFormat("On a simulated device of %s, a replay runs out after %s.", device,
                             Counted(simulation.last_moment(), "event")));
    if (findings.unbounded_bytes) {
      text.push_back(
          StrCat("With room to spare it reserves ", FormatSize(*findings.unbounded_bytes), "."));
    }
  } else {
    text.push_back(StrFormat("On a simulated device of %s, a replay reserves at most %s%s%s.",
                             device, reserved,
                             simulation.peak_overflow_bytes > 0 ? ", and overflows" : "",
                             findings.IsCut() ? " up to the cut" : ""));
    if (findings.history.failure) {
      text.emplace_back(
          "It serves the failed request, but it has one pool and this command's options, which "
          "may not be the run's.");
    }
  }
  if (const std::optional<uint64_t> own = findings.history.PeakReserved()) {
    text.push_back(StrCat("The run itself reserved up to ", FormatSize(*own), "."));
  }
  return {"fit", "What a replay shows", text};
}

Answer AboutOverflow(const Findings& findings) {
  Answer answer{"overflow", "Overflow to host memory", {}};
  Sentences& text = answer.sentences;
  const History& history = findings.history;
  if (const uint64_t own = findings.OwnOverflow(); own > 0) {
    const uint64_t left = history.OverflowAt(history.end);
    text.push_back(StrFormat("The run had up to %s in host memory, and %s at the end of the file.",
                             FormatSize(own), left > 0 ? FormatSize(left) : "none"));
  }
  if (const uint64_t replayed = findings.simulation.peak_overflow_bytes; replayed > 0) {
    text.push_back(StrCat("The replay has up to ", FormatSize(replayed), " in host memory."));
  }
  if (findings.overflow) {
    std::ranges::copy(findings.overflow->InWords(), std::back_inserter(text));
    answer.verbatim = findings.overflow->Line();
  }
  text.emplace_back("Work on overflowed pages is slow, and a trace cannot show by how much.");
  return answer;
}

Sentences Assumptions(const Findings& findings) {
  const TraceDetails& details = findings.history.trace.details;
  Sentences text = {StrCat("Forebay's figures come from a replay on a simulated device, with ",
                           findings.options.empty() ? "the default options" : findings.options,
                           ". Nothing ran on a GPU.")};
  if (findings.ignores_place) {
    text.emplace_back(
        "The replay leaves out place=host, with which the device would hold nothing.");
  }
  if (findings.capacity_from_file && findings.capacity != details.capacity_bytes) {
    text.emplace_back(
        "The capacity is what the allocator held when the request failed, plus what the device had "
        "free.");
  }
  if (findings.history.failure) {
    text.emplace_back(
        "The last failed request is replayed too. What the job would have asked for next is not "
        "known.");
  }
  if (findings.history.start > 0 && findings.history.start < findings.history.end &&
      !details.reserved.empty()) {
    text.emplace_back(
        "The replay starts afresh from what was live. The program's own allocator may hold memory "
        "for earlier work, which the replay never meets.");
  }
  text.insert(text.end(), details.assumptions.begin(), details.assumptions.end());
  return text;
}

std::string CauseHeadline(const Findings& findings) {
  const Diagnosis& facts = findings.diagnosis;
  switch (facts.pattern) {
    case Pattern::kLeak:
      return findings.growth.source == Steps::Source::kMarks
                 ? "A leak: memory was kept from step to step until it ran out."
                 : "Blocks piled up until memory ran out: a leak, unless the job needs them all.";
    case Pattern::kLargerSteps:
      return "Each step needed more memory than the one before, until it ran out.";
    case Pattern::kOneRequest:
      return StrCat("One request, for ", FormatSize(findings.history.failure->bytes),
                    ", is too large.");
    case Pattern::kSpike:
      return "A spike: the job needed more than in any step before, and more than there was.";
    case Pattern::kNone:
      break;
  }
  switch (facts.cause) {
    case Cause::kUnknown:
      return facts.room_bytes > 0 ? "There was enough memory, but it could not be had."
                                  : "A request failed, on a device of unknown size.";
    case Cause::kLiveData:
      // Unless the device's size is known, others may have held most of it.
      return findings.history.failure && !facts.outside_bytes
                 ? StrCat("The live data is too large for the ", FormatSize(facts.room_bytes),
                          " that the process could get.")
                 : "The live data is too large for the device.";
    case Cause::kOutside:
      return "Memory held outside the allocator left too little.";
    case Cause::kFragmentation:
      return "There was enough memory, but it was fragmented.";
    case Cause::kStreams:
      return "There was enough memory, but other streams held it.";
    case Cause::kPools:
      return "There was enough memory, but it was kept for other pools or graphs.";
    case Cause::kLimit:
      return "The device had room, but a limit kept the job from it.";
    case Cause::kReplay:
      return "Forebay's replay ran out of memory.";
    default:
      return "No failure is recorded.";
  }
}

std::string Headline(const Findings& findings) {
  const bool ran_out = findings.diagnosis.cause != Cause::kNone;
  std::string headline = CauseHeadline(findings);
  if (findings.IsCut()) {
    headline = StrCat("The recording is cut short. ",
                      ran_out ? headline : "How the job ended is not known.");
  } else if (!ran_out && findings.Grows()) {
    headline = StrCat(findings.growth.is_leak ? "A leak: memory is kept from step to step. "
                                              : "Memory keeps growing. ",
                      headline);
  } else if (!ran_out) {
    headline = StrCat("Live memory peaks at ", FormatSize(findings.at_peak.bytes), ". ", headline);
  }
  if (const uint64_t own = findings.OwnOverflow(); own > 0) {
    absl::StrAppend(&headline, " Up to ", FormatSize(own), " overflowed to host memory.");
  }
  if (findings.devices.empty()) return headline;
  return StrCat(Introduce(findings.devices), " ", headline);
}

}  // namespace

Verdict PutInWords(const Findings& findings) {
  // In the order of Cause, and of Pattern.
  constexpr std::array kCauses = {"none",          "unknown", "live_data", "growth", "outside",
                                  "fragmentation", "streams", "pools",     "limit",  "replay"};
  constexpr std::array<const char*, 5> kPatterns = {nullptr, "leak", "larger_steps", "one_request",
                                                    "spike"};
  std::vector<Answer> answers;
  if (!findings.devices.empty()) {
    answers.push_back({"devices", "The job's devices", Compare(findings.devices), "",
                       Tabulate(findings.devices)});
  }
  answers.push_back(WhatHeld(findings));
  answers.push_back(WhyItRanOut(findings));
  answers.push_back(findings.RanOnForebay() ? WhatAReplayShows(findings)
                                            : WhetherForebayFits(findings));
  answers.push_back(WhatWouldHelp(findings));
  if (findings.InvolvesOverflow()) answers.push_back(AboutOverflow(findings));
  const Diagnosis& facts = findings.diagnosis;
  return {facts.cause == Cause::kNone && findings.IsCut()
              ? "cut"
              : kCauses[static_cast<size_t>(facts.cause)],
          kPatterns[static_cast<size_t>(facts.pattern)], Headline(findings), std::move(answers),
          Assumptions(findings)};
}

}  // namespace forebay::report
