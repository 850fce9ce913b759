// Reads the CSV trace format of docs/traces.md.
#pragma once

#include <string>

#include "device/status.h"
#include "trace/trace.h"

namespace forebay {

// The file is plain or gzipped. Errors are FOREBAY_INVALID_ARGUMENT and read "path:line: cause".
absl::StatusOr<Trace> ReadTrace(const std::string& path, const TraceLimits& limits = {});

}  // namespace forebay
