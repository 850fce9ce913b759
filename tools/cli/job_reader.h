// Reads every device in a job's files, and keeps the trace of the one that a report is to explain.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "device/status.h"
#include "tools/analysis/report/devices.h"
#include "tools/cli/progress.h"
#include "tools/trace/trace.h"

namespace forebay::cli {

class JobReader {
 public:
  // `wanted_device` is that of --trace_device, or empty.
  JobReader(std::string wanted_device, Progress& progress)
      : wanted_device_(std::move(wanted_device)), progress_(progress) {}

  // Fails if a file does not exist, or none can be read. A rank that was killed may have left half
  // a file, and that must not hide the others.
  absl::Status Read(const std::vector<std::string>& paths);

  const Trace& trace() const { return lead_; }
  const std::string& path() const { return lead_path_; }
  // Empty if there is only one.
  std::vector<report::DeviceSummary> LeadFirst() const;

 private:
  absl::Status ReadFile(const std::string& path, bool has_company);
  // The trace is that of the latest summary.
  void Consider(Trace trace);
  void NoteUnread(const std::string& path, const std::string& device, absl::string_view why);

  const std::string wanted_device_;
  Progress& progress_;
  std::vector<report::DeviceSummary> devices_;
  Trace lead_;
  std::string lead_path_;  // empty until a file has been read
  size_t lead_index_ = 0;
};

}  // namespace forebay::cli
