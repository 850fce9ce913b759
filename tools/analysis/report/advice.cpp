#include "tools/analysis/report/advice.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "policies/units.h"
#include "tools/analysis/message.h"
#include "tools/analysis/wording.h"

namespace forebay::report {
namespace {

std::string TuneCommand(const Findings& findings) {
  std::string command = "forebay tune " + ShellWord(findings.path);
  const TraceDetails& details = findings.history.trace.details;
  if (details.devices.size() > 1)
    absl::StrAppend(&command, " --trace_device ", ShellWord(details.device));
  if (findings.capacity) absl::StrAppend(&command, " --capacity ", *findings.capacity);
  return command;
}

void AdviseOnGrowth(const Findings& findings, Answer& answer) {
  const Growth& growth = findings.growth;
  std::vector<std::string>& text = answer.sentences;
  const std::string holder =
      growth.holders.empty() ? "" : ", starting with " + growth.holders[0].name;
  if (!growth.is_leak) {
    text.push_back(absl::StrCat("Put a bound on what gets longer", holder,
                                ", or make the batch small enough for the longest."));
    return;
  }
  text.push_back(absl::StrCat("Find what is kept from one step to the next", holder, "."));
  text.emplace_back("Free it or move it to the host, or bound it if it is a cache.");
  if (growth.source != Steps::Source::kMarks) {
    text.emplace_back("If the job needs all of it, take on less at a time.");
  } else if (findings.diagnosis.cause == Cause::kGrowth) {
    text.emplace_back("More room would only put the failure off.");
  }
  if (findings.RanOnForebay() && findings.history.trace.details.stacks.empty()) {
    text.emplace_back("To see which line allocates it, add record_stacks=on to FOREBAY_CONF.");
  }
}

std::string AdviseOnLiveData(const Findings& findings) {
  const Diagnosis& facts = findings.diagnosis;
  if (facts.pattern == Pattern::kOneRequest) {
    const std::string site = findings.names.Site({.stack = findings.history.failure->stack});
    return absl::StrCat("Check the shape of what is asked for", site.empty() ? "" : " at ", site,
                        ". If it is right, work on it in parts.");
  }
  const std::string less =
      facts.needed_bytes > facts.room_bytes
          ? absl::StrCat("at least ", FormatSize(facts.needed_bytes - facts.room_bytes), " less")
          : "less";
  if (facts.pattern == Pattern::kSpike) {
    return absl::StrCat("Keep ", less,
                        " live in that step. Look for what sets it apart, such as a longer input, "
                        "or an evaluation with a larger batch or with gradients on.");
  }
  return absl::StrCat(
      "Keep ", less, " live: use a smaller batch, lower precision, recomputation or more devices.");
}

void AdviseOnCause(const Findings& findings, std::vector<std::string>& text) {
  const Diagnosis& facts = findings.diagnosis;
  const Simulation& simulation = findings.simulation;
  const bool forebay_does_better = !simulation.refusal && simulation.peak_overflow_bytes == 0 &&
                                   !findings.RanOnForebay() && !findings.IsCut();
  const TraceDetails::Failure* const failure = findings.history.failure;
  const std::string message = failure != nullptr ? failure->explanation : "";
  const std::string of_message = absl::StrCat("Follow the run's message. ", CauseIn(message));
  switch (facts.cause) {
    case Cause::kOutside:
      text.emplace_back("Free what others hold on the device; nvidia-smi lists the processes.");
      [[fallthrough]];
    case Cause::kLiveData:
      text.push_back(AdviseOnLiveData(findings));
      if (facts.WouldFailLater() && !facts.is_full && forebay_does_better) {
        text.emplace_back("If the job was near its peak, running it on Forebay may be enough.");
      }
      break;
    case Cause::kLimit:
      text.push_back(message.empty()
                         ? "Raise that limit. In PyTorch it is set_per_process_memory_fraction."
                         : of_message);
      break;
    case Cause::kUnknown:
      if (!message.empty()) text.push_back(of_message);
      break;
    case Cause::kPools:
      text.emplace_back(
          "Destroy the graphs and pools that are no longer needed, or let those that never run "
          "together share one pool.");
      break;
    case Cause::kFragmentation:
    case Cause::kStreams:
      if (forebay_does_better)
        text.emplace_back("Run the job on Forebay, which fits it in the replay.");
      if (findings.IsBeyondAReplay()) text.push_back(of_message);
      break;
    default:
      break;
  }
}

// A search of the options is offered only where one of them could make a difference.
bool OptionsMayHelp(const Findings& findings) {
  if (findings.IsBeyondAReplay()) return false;
  if (findings.capacity && findings.diagnosis.needed_bytes > *findings.capacity) return false;
  switch (findings.diagnosis.cause) {
    case Cause::kGrowth:
    case Cause::kLimit:
    case Cause::kPools:
      return false;
    case Cause::kUnknown:
      return findings.diagnosis.room_bytes == 0;
    case Cause::kLiveData:
    case Cause::kOutside:
      return !findings.capacity_from_file;
    default:
      return true;
  }
}

}  // namespace

Answer WhatWouldHelp(const Findings& findings) {
  Answer answer{"help", "What would help", {}};
  std::vector<std::string>& text = answer.sentences;
  if (findings.IsCut()) {
    text.emplace_back(
        "Record the job again with more room, or use the flight recorder, which keeps a run's "
        "end.");
  }
  AdviseOnCause(findings, text);
  if (findings.Grows()) {
    AdviseOnGrowth(findings, answer);
  } else if (findings.RisesNotably() && findings.RanOnForebay() &&
             findings.history.step_ends.empty()) {
    text.emplace_back(
        "If the job has a loop, call forebay.step() in it, so that a report can tell a leak.");
  }
  if (!OptionsMayHelp(findings) || findings.history.blocks.empty()) return answer;
  if (!findings.capacity && !findings.IsCut())
    text.emplace_back("Give --capacity to see whether it fits your device.");
  text.emplace_back(findings.simulation.refusal ? "Search Forebay's options for some that fit:"
                                                : "See what Forebay's options would save:");
  answer.verbatim = TuneCommand(findings);
  return answer;
}

}  // namespace forebay::report
