// Sets a job's devices side by side, whether they are in one file or in one for each rank.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/trace/trace.h"

namespace forebay::report {

// Small, so that only one trace need be in memory beside the one that is explained.
struct DeviceSummary {
  std::string path;
  std::string device;   // empty if the file names none
  std::string error{};  // why it could not be read; the rest is then empty
  uint64_t peak_live_bytes = 0;
  std::optional<uint64_t> peak_reserved_bytes{};
  std::optional<uint64_t> failed_request_bytes{};
  bool ends_at_failure = false;
  uint64_t needed_bytes = 0;  // live at the failure, with the request; or else at the peak
  std::optional<uint64_t> room_bytes{};  // at the failure
  uint64_t grown_bytes = 0;
  std::map<std::string, uint64_t> holders{};  // at that moment, by name or else by size
};

DeviceSummary Summarize(const Trace& trace, const std::string& path);

// Whether they are both GPUs' own memory, say, and not one of them pinned memory or the CPU's.
bool AreOfOneKind(const DeviceSummary& a, const DeviceSummary& b);

// Whether `a` is more in need of an explanation than `b`.
bool IsWorseOff(const DeviceSummary& a, const DeviceSummary& b);

// For these, the first of `devices` is the one that is explained.
std::string Introduce(const std::vector<DeviceSummary>& devices);
std::vector<std::string> Compare(const std::vector<DeviceSummary>& devices);
std::vector<std::vector<std::string>> Tabulate(const std::vector<DeviceSummary>& devices);

}  // namespace forebay::report
