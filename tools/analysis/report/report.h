// Diagnoses a trace: where its memory went, and why it ran out. The rest of this folder is the
// steps: findings.h holds the facts, verdict.h puts them in words, and page.h shows them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "device/status.h"
#include "tools/analysis/json.h"
#include "tools/analysis/report/verdict.h"
#include "tools/analysis/setup.h"
#include "tools/trace/trace.h"

namespace forebay::report {

// The same answer for three readers.
struct Report {
  Verdict verdict;
  Json summary;
  std::string page;  // HTML that needs no other file
};

// What the user has said beside the trace and how to replay it.
struct Context {
  std::string path;  // what the report calls the trace
  // Where the address map opens, if not at the failure or the peak. It is not past the trace's end.
  std::optional<Moment> moment;
  std::optional<uint64_t> device_bytes;  // the size of the device that the job ran on
  // Empty, or this trace's summary and then those of the job's other devices.
  std::vector<DeviceSummary> devices;
};

absl::StatusOr<Report> MakeReport(const Trace& trace, const Context& context,
                                  const ReplaySetup& given, ShowProgress show);

// Whether that would be the verdict. It takes no replay.
bool EndsInALeak(const Trace& trace);

}  // namespace forebay::report
