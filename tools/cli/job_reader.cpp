#include "tools/cli/job_reader.h"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "absl/strings/strip.h"
#include "tools/cli/trace_input.h"

namespace forebay::cli {
namespace {

// Each device takes one more reading of the file.
constexpr size_t kMostDevicesOfAFile = 32;
constexpr TraceLimits kJobLimits = {.allows_failure_alone = true};

}  // namespace

absl::Status JobReader::Read(const std::vector<std::string>& paths) {
  absl::Status first_error;
  for (const std::string& path : paths) {
    const absl::Status read = ReadFile(path, paths.size() > 1);
    if (std::error_code unknown; !read.ok() && !std::filesystem::exists(path, unknown)) return read;
    if (!read.ok()) NoteUnread(path, "", read.message());
    first_error.Update(read);
  }
  return lead_path_.empty() ? first_error : absl::OkStatus();
}

std::vector<report::DeviceSummary> JobReader::LeadFirst() const {
  std::vector<report::DeviceSummary> devices = devices_;
  if (devices.size() < 2) return {};
  const auto lead = devices.begin() + static_cast<ptrdiff_t>(lead_index_);
  std::rotate(devices.begin(), lead, lead + 1);
  return devices;
}

absl::Status JobReader::ReadFile(const std::string& path, bool has_company) {
  FOREBAY_ASSIGN_OR_RETURN(Trace first, LoadTrace(path, wanted_device_, progress_, kJobLimits));
  std::vector<std::string> others = first.details.devices;
  std::erase(others, first.details.device);
  if (others.empty() && !has_company) {
    lead_ = std::move(first);
    lead_path_ = path;
    return absl::OkStatus();
  }
  const size_t first_index = devices_.size();
  devices_.push_back(report::Summarize(first, path));
  Consider(std::move(first));
  std::error_code unknown;
  const bool is_a_file = std::filesystem::is_regular_file(path, unknown);
  for (size_t i = 0; i < others.size(); ++i) {
    if (!is_a_file || i + 1 >= kMostDevicesOfAFile) {
      NoteUnread(path, others[i], is_a_file ? "too many devices" : "a pipe is read only once");
      continue;
    }
    absl::StatusOr<Trace> trace = LoadTrace(path, others[i], progress_, kJobLimits);
    if (!trace.ok()) {
      NoteUnread(path, others[i], trace.status().message());
      continue;
    }
    devices_.push_back(report::Summarize(*trace, path));
    // Within one file the reader's choice stands, so that every command reads the same device.
    if (has_company && wanted_device_.empty() &&
        report::AreOfOneKind(devices_.back(), devices_[first_index])) {
      Consider(*std::move(trace));
    }
  }
  return absl::OkStatus();
}

void JobReader::Consider(Trace trace) {
  if (!lead_path_.empty() && !report::IsWorseOff(devices_.back(), devices_[lead_index_])) return;
  lead_ = std::move(trace);
  lead_path_ = devices_.back().path;
  lead_index_ = devices_.size() - 1;
}

void JobReader::NoteUnread(const std::string& path, const std::string& device,
                           absl::string_view why) {
  devices_.push_back(
      {.path = path, .device = device, .error = std::string(absl::StripPrefix(why, path + ": "))});
}

}  // namespace forebay::cli
