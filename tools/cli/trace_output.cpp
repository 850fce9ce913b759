#include "tools/cli/trace_output.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "policies/units.h"
#include "tools/analysis/overflow.h"
#include "tools/analysis/wording.h"
#include "tools/cli/text.h"

namespace forebay::cli {

double OverPeakLive(uint64_t bytes, const Trace& trace) {
  return static_cast<double>(bytes) / static_cast<double>(trace.peak_live_bytes);
}

std::string TimesPeakLive(uint64_t bytes, const Trace& trace) {
  return absl::StrFormat("%.4f x peak live", OverPeakLive(bytes, trace));
}

std::string TraceHeading(const std::string& path, const Trace& trace) {
  constexpr char kCut[] =
      "The recording is cut short. These figures are of its start alone, and the job may need "
      "more.\n";
  return absl::StrFormat("%s: %s, %s, %s, %s\n%s", Printable(path),
                         Counted(trace.events.size(), "row"),
                         Counted(trace.allocations, "allocation"), Counted(trace.steps, "step"),
                         Counted(trace.streams, "stream"), trace.details.is_cut ? kCut : "");
}

std::string RecordedRow(const Trace& trace) {
  const std::optional<uint64_t> bytes = trace.details.PeakReservedBytes();
  if (!bytes) return "";
  const uint64_t overflow = trace.details.PeakOverflowBytes();
  return Row("The run reserved", FormatSize(*bytes),
             TimesPeakLive(*bytes, trace) + ", by its own allocator") +
         (overflow > 0 ? Row("The run overflowed", FormatSize(overflow), "to host memory") : "");
}

std::string IgnoredOptionsNote(const TargetSpec& spec) {
  const std::vector<std::string> names = HostOptionsOf(spec);
  if (names.empty()) return "";
  return absl::StrCat("These figures are for the device alone: the trials leave out ",
                      absl::StrJoin(names, " and "), ".\n");
}

std::string Assumptions(const Trace& trace) {
  const TraceDetails& details = trace.details;
  if (details.assumptions.empty()) return "";
  std::string text = absl::StrCat("\nAssumed, to read this ", details.format, ":\n");
  for (const std::string& sentence : details.assumptions) text += Indented(sentence);
  return Printable(text);
}

Json DescribeTrace(const std::string& path, const Trace& trace) {
  const TraceDetails& details = trace.details;
  return {{"trace", path},
          {"format", details.format},
          {"trace_device", details.device.empty() ? Json() : Json(details.device)},
          {"cut", details.is_cut},
          {"assumptions", details.assumptions},
          {"recorded_peak_reserved_bytes", OrNull(details.PeakReservedBytes())},
          {"recorded_peak_overflow_bytes", details.PeakOverflowBytes()},
          {"rows", trace.events.size()},
          {"allocations", trace.allocations},
          {"steps", trace.steps},
          {"streams", trace.streams},
          {"peak_live_bytes", trace.peak_live_bytes}};
}

std::string WorkTable(const ReplayOutcome& outcome) {
  const auto row = [](const char* label, const std::string& total, const std::string& steady) {
    return Row(label, total, absl::StrFormat("%12s", steady));
  };
  const auto counts = [&](const char* label, uint64_t DriverWork::* count) {
    return row(label, Grouped(outcome.total.*count), Grouped(outcome.steady.*count));
  };
  std::string text = row("", "in all", "steady state");
  text += counts("Memory calls", &DriverWork::memory_calls);
  if (outcome.total.mapping_ms && outcome.steady.mapping_ms) {
    text += row("Mapping, modelled", absl::StrFormat("%.1f ms", *outcome.total.mapping_ms),
                absl::StrFormat("%.1f ms", *outcome.steady.mapping_ms));
  }
  text += counts("Views made", &DriverWork::views_made);
  text += counts("Event calls", &DriverWork::event_calls);
  text += counts("Stream waits", &DriverWork::stream_waits);
  text += counts("Host waits", &DriverWork::host_waits);
  return text;
}

Json DescribeWork(const ReplayOutcome& outcome) {
  Json object = {{"peak_reserved_bytes", outcome.peak_reserved_bytes}};
  const auto add = [&](const std::string& key, Json total, Json steady) {
    object[key] = std::move(total);
    object["steady_" + key] = std::move(steady);
  };
  const DriverWork& total = outcome.total;
  const DriverWork& steady = outcome.steady;
  add("memory_calls", total.memory_calls, steady.memory_calls);
  add("mapping_ms", Rounded(total.mapping_ms), Rounded(steady.mapping_ms));
  add("views_made", total.views_made, steady.views_made);
  add("event_calls", total.event_calls, steady.event_calls);
  add("stream_waits", total.stream_waits, steady.stream_waits);
  add("host_waits", total.host_waits, steady.host_waits);
  return object;
}

std::string WithoutFlightHint(std::string_view message) {
  return std::string(message.substr(0, message.find("\n  Flight file: none.")));
}

std::string CheckerVerdict(std::optional<uint64_t> violations, std::span<const std::string> first) {
  constexpr size_t kMostShown = 10;
  if (!violations) return "";
  if (violations == 0) return "The checker found no violation.\n";
  std::string text = absl::StrCat("The checker found ", Counted(*violations, "violation"), ":\n");
  for (const std::string& violation : first.first(std::min(first.size(), kMostShown))) {
    text += Indented(violation);
  }
  return text;
}

}  // namespace forebay::cli
