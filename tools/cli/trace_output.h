// What several commands print about a trace and its replay, as text and as JSON.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tools/analysis/json.h"
#include "tools/trace/replay.h"
#include "tools/trace/trace.h"

namespace forebay::cli {

double OverPeakLive(uint64_t bytes, const Trace& trace);
// "1.0020 x peak live"
std::string TimesPeakLive(uint64_t bytes, const Trace& trace);

std::string TraceHeading(const std::string& path, const Trace& trace);
// What the traced program's own allocator reserved, if the file says.
std::string RecordedRow(const Trace& trace);
// For figures that were found with OnDeviceAlone. Empty if that changed nothing.
std::string IgnoredOptionsNote(const TargetSpec& spec);
std::string Assumptions(const Trace& trace);
Json DescribeTrace(const std::string& path, const Trace& trace);

std::string WorkTable(const ReplayOutcome& outcome);
Json DescribeWork(const ReplayOutcome& outcome);

// Nothing if `violations` is empty, as it is without the checker.
std::string CheckerVerdict(std::optional<uint64_t> violations, std::span<const std::string> first);

// The library's out-of-memory message ends by offering a flight file, which is of no use to someone
// who is replaying a trace already.
std::string WithoutFlightHint(std::string_view message);

}  // namespace forebay::cli
